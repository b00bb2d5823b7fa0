import asyncio
import shutil

from labrun_lab.channels import Operation, serve
from labrun_lab.keeper import homes, machine

_OPERATIONS: dict[str, Operation] = {
    "lend": homes.lend,
    "delete": homes.delete,
    "measure": machine.measure,
    "kernel_limits": machine.kernel_limits,
    "list_homes": homes.list_homes,
    "export": homes.export,
    "import": homes.take_in,
}

for leftovers in (homes.LINKS, homes.SCRATCH):
    shutil.rmtree(leftovers, ignore_errors=True)
    leftovers.mkdir()
asyncio.run(serve(_OPERATIONS, abandoned_after=120))
