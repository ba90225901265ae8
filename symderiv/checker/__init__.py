"""From notes to a report: find the mathematics, parse, interpret, judge."""
