import asyncio
import shutil

from labrun_lab.keeper import homes, machine, shared
from labrun_lab.protocol import keeper_messages as m
from labrun_lab.protocol.messages import Deliver
from labrun_lab.protocol.server import Operations, serve

_OPERATIONS: Operations = {
    m.AttachHome: homes.attach,
    m.DeleteHome: homes.delete,
    m.ListHomes: homes.list_homes,
    m.FlushHome: homes.flush,
    m.ExportHome: homes.export_home,
    m.ImportHome: homes.import_home,
    Deliver: shared.deliver,
    m.ListEnvironments: machine.list_environments,
    m.KeepShared: shared.keep,
    m.MeasureMachine: machine.measure,
}

for leftovers in (homes.LINKS, homes.SCRATCH):
    shutil.rmtree(leftovers, ignore_errors=True)
    leftovers.mkdir()
asyncio.run(serve(_OPERATIONS, abandoned_after=120))
