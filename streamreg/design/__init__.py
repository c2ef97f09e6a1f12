"""From a formula and a batch of rows to a block of numbers and level codes."""
