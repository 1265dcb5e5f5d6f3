"""The errors that reach users as one message, without a traceback."""


class CucatchError(Exception):
    """Bad use or bad input. The commands print it and exit with status 2."""


class InputError(CucatchError):
    """Something is wrong with an input file."""

    def __init__(self, message: str, file: str, line: int | None = None) -> None:
        super().__init__(message, file, line)
        self.message = message
        self.file = file
        self.line = line

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"
