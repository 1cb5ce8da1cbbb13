"""What happens next. All policy is here: synchronous, with no I/O and no clock of its own."""
