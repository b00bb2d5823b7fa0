"""The only package that knows the Docker SDK. Its errors leave it as those in `errors`."""
