"""The wiring. Making a `Core` connects to nothing."""

from labrun_orchestrator import installation
from labrun_orchestrator.accounts.access import Access
from labrun_orchestrator.accounts.invitations import Invitations
from labrun_orchestrator.accounts.roster import Roster
from labrun_orchestrator.accounts.sessions import Sessions
from labrun_orchestrator.accounts.signup import SignUp
from labrun_orchestrator.bus import Bus
from labrun_orchestrator.courses.catalogue import Catalogue
from labrun_orchestrator.courses.library import Library
from labrun_orchestrator.gateway import Gateway
from labrun_orchestrator.labs.hosts import Hosts
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.labs.notices import Notices
from labrun_orchestrator.learning.work import Workbook
from labrun_orchestrator.mail.outbox import Outbox
from labrun_orchestrator.runs.ledger import Ledger
from labrun_orchestrator.runs.runs import Runs
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.blobs import Blobs
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.teaching.classes import Classes
from labrun_orchestrator.throttle import Throttle


class Core:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.installation = installation.load(settings)
        self.database = database = Database(self.installation.database_url)
        self.bus = bus = Bus(self.installation.redis_url)
        self.throttle = throttle = Throttle(bus)
        self.outbox = Outbox(settings, database)
        self.gateway = Gateway(self.installation)

        self.hosts = Hosts(database)
        self.labs = Labs(settings, database, bus)
        self.notices = Notices(database, bus)
        self.runs = Runs(database, bus, self.labs, throttle)
        self.ledger = Ledger(settings, database, bus)
        self.catalogue = Catalogue(database)
        self.blobs = Blobs(database)
        self.library = Library(settings, database, self.blobs, self.catalogue)
        self.workbook = Workbook(database, bus, self.catalogue, throttle)
        self.classes = Classes(database, bus, self.catalogue, self.labs, throttle)

        self.sessions = Sessions(database, bus)
        self.invitations = Invitations(settings, database, throttle)
        self.signup = SignUp(settings, database, throttle, self.outbox, self.invitations)
        self.access = Access(settings, database, self.sessions, self.signup, throttle, self.outbox)
        self.roster = Roster(database, self.sessions, self.labs)
