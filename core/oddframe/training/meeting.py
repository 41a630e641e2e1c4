"""How torchrun's processes find each other, and a part of its store that no earlier team has written to.

The store outlives a team and a restart, and the count of restarts can differ from one machine to the next. So each
process leaves a random name, and the lead answers it with a random name for the team.
"""

import logging
import time
import uuid
from collections.abc import Iterator
from functools import cache

from torch.distributed import PrefixStore, Store  # type: ignore[attr-defined]
from torch.distributed.rendezvous import rendezvous

from oddframe.types.errors import OddframeError

log = logging.getLogger(__name__)

_POLL_S, _SAY_AFTER_S, _GIVE_UP_AFTER_S = 0.02, 60, 1800  # another machine may still be downloading the model


@cache
def _store() -> Store:
    return PrefixStore("oddframe", next(rendezvous("env://"))[0])


def fresh_store(rank: int, size: int) -> Store:
    store, name = _store(), uuid.uuid4().hex
    if rank == 0:
        for other in range(1, size):
            for _ in _until(f"{name}/joined/{other}", other):
                if store.check([f"asking/{other}"]):  # perhaps a name from before, until that process replaces it
                    store.set(f"answer/{store.get(f'asking/{other}').decode()}", name)
    else:
        store.set(f"asking/{rank}", name)
        for _ in _until(f"answer/{name}", 0):
            pass
        name = store.get(f"answer/{name}").decode()
        store.set(f"{name}/joined/{rank}", "")
    return PrefixStore(name, store)


def _until(key: str, rank: int) -> Iterator[None]:
    """Yields now and then, until the process of that rank has set the key."""
    began, said = time.monotonic(), False
    advice = "under torchrun, every process must call `fit` or `experiment`"
    while not _store().check([key]):
        if (waited_s := time.monotonic() - began) > _GIVE_UP_AFTER_S:
            raise OddframeError(f"process {rank} has not come in {waited_s / 60:.0f} minutes; {advice}")
        if waited_s > _SAY_AFTER_S and not said:
            log.warning("still waiting for process %d; %s", rank, advice)
            said = True
        yield
        time.sleep(_POLL_S)
