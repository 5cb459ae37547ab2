"""Detection of defects of class `unknown`, as deviations from the normal steel surface."""
