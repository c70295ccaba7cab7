"""Single fields as users write them: names, numbers, times and durations."""
