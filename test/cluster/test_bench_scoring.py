"""The incident benchmark's judge, which must not pass a wrong answer."""

from bench.incidents.answers import answer, named, query
from bench.incidents.clients import Experience
from bench.incidents.score import Run

HOLDER = answer("idle_in_transaction", session=named(312), relation=named("shop_orders"))
HOT = answer("hot_row", query=query("UPDATE counters SET n = n + 1"))


def row(cause, culprit):
    return {"cause": cause, "culprit": culprit}


def right(answers, *rows):
    run = Run("run", {}, answers)
    run.judge("method", list(rows))
    return run.right["method"]


def test_cause_and_every_part_of_the_culprit_are_needed():
    assert HOLDER.matches("idle_in_transaction", "pid 312 holds public.shop_orders")
    assert not HOLDER.matches("long_lock_holder", "pid 312 holds shop_orders")
    assert HOLDER.missing("pid 3120 holds shop_orders") == ["session"]
    assert HOLDER.missing("pid 312 holds shop_orders_pkey") == ["relation"]
    assert HOLDER.missing(None) == ["session", "relation"]


def test_answers_must_come_first():
    holder = row("idle_in_transaction", "pid 312, shop_orders")
    hot = row("hot_row", "update  counters set n = n + $1")
    unknown = row("unknown", None)
    assert right([HOLDER], holder, unknown)
    assert not right([HOLDER], unknown, holder)
    assert not right([HOLDER])
    assert right([HOLDER, HOT], hot, holder)
    assert not right([HOLDER, HOT], hot, unknown, holder)


def test_harm_is_the_worse_of_latency_and_throughput():
    normal = Experience(200, 1.0)
    assert Experience(200, 3.0).worse_than(normal) == 3
    assert Experience(50, 1.0).worse_than(normal) == 4
    assert Experience(0, None).worse_than(normal) > 100
