"""Sending the tasks of `in_parallel` to a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any
from weakref import WeakSet

from joblib import ParallelBackendBase

from sojourn.errors import InputError, missing_extra, require_positive, some
from sojourn.parallel import backend


@contextmanager
def cluster(scheduler: Any, timeout: float = 10) -> Iterator[None]:
    """Run the trees, folds and replicates of this block on a Dask cluster, with the results of a local run.

    The workers receive the data, and need the same version of sojourn. Prediction stays on this machine.

    Parameters
    ----------
    scheduler : str or distributed.Client
        An address such as ``tcp://127.0.0.1:8786``, or a client of your own, which is left open.
    timeout : float, default 10
        Seconds to wait for the scheduler, and then for its first worker.
    """
    require_positive("timeout", timeout)
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("A cluster needs Dask", "cluster") from None
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            if not isinstance(scheduler, str) or not scheduler.strip():
                raise InputError(f"A cluster is a scheduler's address or a Dask client, not {scheduler!r}.")
            try:
                client = stack.enter_context(Client(scheduler, timeout=timeout, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask scheduler answers at {scheduler} ({error}). Check the address."
                ) from None
        _require_workers(client, timeout)
        stack.callback(backend.reset, backend.set(_Dask(client)))
        yield


def _require_workers(client: Any, timeout: float) -> None:
    try:
        client.wait_for_workers(1, timeout)
    except TimeoutError:
        raise InputError("The cluster has no worker. Start one with `dask worker ADDRESS`.") from None
    own = version("sojourn")
    found = client.run(version, "sojourn", on_error="return")
    if others := [worker for worker, theirs in found.items() if theirs != own]:
        raise InputError(f"Install sojourn {own} for the workers {some(others)}, which have another or none.")


class _Dask(ParallelBackendBase):
    """A joblib back end whose tasks carry their own data, so that the scheduler can repeat a lost one.

    joblib's own scatters data that die with a worker, and waits for ever once Dask gives a task up.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self._client = client
        self._futures: WeakSet[Any] = WeakSet()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return max(2, int(sum(self._client.nthreads().values())))  # at 1, joblib would keep the work here

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        future = self._client.submit(func, pure=False)
        self._futures.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            raise InputError(
                "A task ended every worker that took it. Give them more memory, and see their logs."
            ) from None
        except CancelledError:
            raise ConnectionError(
                "The cluster dropped the work. Check that its scheduler still runs."
            ) from None

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in list(self._futures):
            future.release()
