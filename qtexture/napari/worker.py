"""Run tasks on one thread in the background, and report their results on Qt's thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from numba.core import event
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication

_POLL_INTERVAL_MS = 15


class Worker(QObject):
    """A queue of tasks that run in order, one at a time."""

    started = Signal()
    compiling = Signal()
    returned = Signal(object)
    errored = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._executor = ThreadPoolExecutor(1, "qtexture-napari")
        self._pending: dict[str, Callable[[], Any]] = {}
        self._future: Future[Any] | None = None
        self._compilations = event.RecordingListener()  # of the running task
        # Polling, since the thread could outlive this object and must not emit its signals.
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll_task)

    @property
    def is_busy(self) -> bool:
        """Whether a task is running or pending."""
        return self._timer.isActive()

    def submit(self, key: str, task: Callable[[], Any]) -> None:
        """Queue `task`. It replaces a task with the same `key` that has not started."""
        self._pending.pop(key, None)
        self._pending[key] = task
        if not self.is_busy:
            self._timer.start(_POLL_INTERVAL_MS)
            self._start_next_task()

    def _start_next_task(self) -> None:
        task = self._pending.pop(next(iter(self._pending)))
        listener = self._compilations = event.RecordingListener()

        def run_task() -> Any:
            with event.install_listener("numba:compile", listener):
                return task()

        self._future = self._executor.submit(run_task)
        self.started.emit()

    def _poll_task(self) -> None:
        if self._future is None:
            if self._pending:
                self._start_next_task()
            else:
                self._timer.stop()
        elif not self._future.done():
            if self._compilations.buffer:
                self.compiling.emit()
        # A new layer would interrupt a drag of the brush.
        elif QApplication.mouseButtons() == Qt.MouseButton.NoButton:
            future, self._future = self._future, None
            if (error := future.exception()) is None:
                self.returned.emit(future.result())
            else:
                self.errored.emit(error)
