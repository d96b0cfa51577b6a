"""What the node tells its user, without flooding the terminal at the camera's rate."""

from __future__ import annotations

import logging
import math
import re
import time

from rclpy.node import Node

_REPEAT_AFTER_S = 10.0


class RosLogHandler(logging.Handler):
    """Sends Python log records to the node's logger. Repeats of a complaint are held back."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()
        self._last_said: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            self._logger.info(self.format(record))
        elif self._is_repeat(record.getMessage()):
            return
        elif record.levelno == logging.WARNING:
            self._logger.warning(self.format(record))
        else:
            self._logger.error(self.format(record))

    def _is_repeat(self, message: str) -> bool:
        cause = message.partition(";")[0]
        kind, now = re.sub(r"[-+.\d]+", "", cause), time.monotonic()
        if now - self._last_said.get(kind, -math.inf) < _REPEAT_AFTER_S:
            return True
        self._last_said[kind] = now
        return False
