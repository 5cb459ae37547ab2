"""The state that all cameras share: which coils are on the line, and the alarms."""
