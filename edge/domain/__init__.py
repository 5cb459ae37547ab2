"""Value types that several layers share. They perform no I/O."""
