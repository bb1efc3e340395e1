"""How rankings and graphs are scored."""

Edges = set[tuple[str, str]]


def print_hits(title: str, ranks: list[int]) -> None:
    top1, top3 = (sum(rank <= most for rank in ranks) / len(ranks) for most in (1, 3))
    print(f"{title:32} top 1 {top1:.2f}, top 3 {top3:.2f}", flush=True)


def graph_scores(found: Edges, truth: Edges) -> tuple[float, int]:
    """The skeleton's F1, and the edges missing, extra or reversed."""
    found_pairs, true_pairs = ({frozenset(edge) for edge in edges} for edges in (found, truth))
    shared = len(found_pairs & true_pairs)
    reversed_edges = shared - len(found & truth)
    return (2 * shared / (len(found_pairs) + len(true_pairs)),
            len(found_pairs ^ true_pairs) + reversed_edges)
