"""Support for comparing each block with a slow, literal implementation of its paper's equations."""

import itertools

HEIGHT, WIDTH = 4, 5


def iterate_neighbors(row, column, kernel_size):
    """Yield (kernel_row, kernel_column, y, x) for each kernel position inside the feature map."""
    for kernel_row, kernel_column in itertools.product(range(kernel_size), repeat=2):
        y = row + kernel_row - kernel_size // 2
        x = column + kernel_column - kernel_size // 2
        if 0 <= y < HEIGHT and 0 <= x < WIDTH:
            yield kernel_row, kernel_column, y, x
