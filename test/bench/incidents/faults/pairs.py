"""Two faults at once, each of which hurts. The second is the one that a recording then removes."""

from ..scenario import together
from . import host, locks, queries, writes

together("pair", locks.counter_row, queries.dropped_index)
together("pair", writes.slow_standby, queries.new_report)
together("pair", queries.dropped_index, writes.burst_credits_gone)
together("pair", queries.slow_reader, locks.counter_row)
together("pair", writes.burst_credits_gone, locks.forgotten_transaction)
together("pair", queries.slow_reader, writes.log_jam)
together("pair", host.busy_host, queries.slow_reader)
