"""Playing a frozen team: the evaluator, its records and the audit's suite."""
