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
    finished = Signal(object)  # a function that shows the task's result, or raises its error

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._executor = ThreadPoolExecutor(1, "qtexture-napari")
        self._pending: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {}
        self._future: Future[Any] | None = None
        self._show: Callable[[Any], object]  # of the running task
        self._compilations = event.RecordingListener()  # of the running task
        # Polling, since the thread could outlive this object and must not emit its signals.
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll_task)

    @property
    def is_busy(self) -> bool:
        """Whether a task is running or pending."""
        return self._timer.isActive()

    def submit[T](self, key: str, task: Callable[[], T], show: Callable[[T], object]) -> None:
        """Queue `task`, and `show` for its result. It replaces a pending task of the same `key`."""
        self._pending.pop(key, None)
        self._pending[key] = task, show
        if not self.is_busy:
            self._timer.start(_POLL_INTERVAL_MS)
            self._start_next_task()

    def _start_next_task(self) -> None:
        task, self._show = self._pending.pop(next(iter(self._pending)))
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
            future, show = self._future, self._show
            self._future = None
            self.finished.emit(lambda: show(future.result()))
