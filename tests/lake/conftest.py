from tests.files.conftest import small_parts  # noqa: F401
