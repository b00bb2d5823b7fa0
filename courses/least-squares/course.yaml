title: Least squares
