"""From rows of results to statistics, tables and plots."""
