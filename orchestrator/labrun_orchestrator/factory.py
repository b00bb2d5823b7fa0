"""Builds the services. Only entry points import this, and hand each part what it needs."""

from labrun_orchestrator import installation
from labrun_orchestrator.accounts.access import Access
from labrun_orchestrator.accounts.directory import Directory
from labrun_orchestrator.accounts.handshakes import Handshakes
from labrun_orchestrator.accounts.identities import Identities
from labrun_orchestrator.accounts.invitations import Invitations
from labrun_orchestrator.accounts.oidc import OpenIdConnect
from labrun_orchestrator.accounts.second_factors import SecondFactors
from labrun_orchestrator.accounts.sessions import Sessions
from labrun_orchestrator.accounts.signup import SignUp
from labrun_orchestrator.admin.actions import AdminActions, Operator
from labrun_orchestrator.admin.queries import AdminQueries
from labrun_orchestrator.admin.sign_in import SignInActions
from labrun_orchestrator.authoring.courses import Authoring
from labrun_orchestrator.authoring.editing import Editing
from labrun_orchestrator.authoring.storage import Storage
from labrun_orchestrator.bus import Bus
from labrun_orchestrator.courses.catalogue import Catalogue
from labrun_orchestrator.courses.checks import CourseChecks
from labrun_orchestrator.courses.downloads import Downloads
from labrun_orchestrator.courses.folders import CourseFolders
from labrun_orchestrator.courses.library import Library
from labrun_orchestrator.courses.search import Search
from labrun_orchestrator.courses.sources import Sources
from labrun_orchestrator.homework.assignments import Assignments
from labrun_orchestrator.homework.exports import HomeworkExports
from labrun_orchestrator.homework.files import HandInFiles
from labrun_orchestrator.homework.gradebook import Gradebook
from labrun_orchestrator.homework.hand_ins import HandIns
from labrun_orchestrator.homework.marking import Marking
from labrun_orchestrator.homework.queue import MarkingQueue
from labrun_orchestrator.homework.reviews import Reviews
from labrun_orchestrator.labs.gateway import Gateway
from labrun_orchestrator.labs.hosts import Hosts
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.labs.notices import Notices
from labrun_orchestrator.learning.export import Exports
from labrun_orchestrator.learning.work import Workbook
from labrun_orchestrator.lti.classes import PlatformClasses
from labrun_orchestrator.lti.deep_links import DeepLinks
from labrun_orchestrator.lti.frames import Frames
from labrun_orchestrator.lti.keys import SigningKeys
from labrun_orchestrator.lti.launches import Launches
from labrun_orchestrator.lti.marks import MarkOutbox
from labrun_orchestrator.lti.platforms import Platforms
from labrun_orchestrator.lti.registration import Registrations
from labrun_orchestrator.lti.sync import PlatformSync
from labrun_orchestrator.mail.outbox import Outbox
from labrun_orchestrator.maintenance.backup import Backups
from labrun_orchestrator.maintenance.restore import Restorer
from labrun_orchestrator.maintenance.retention import Retention
from labrun_orchestrator.maintenance.sealed_secrets import SealedSecrets
from labrun_orchestrator.remote.http import Remote
from labrun_orchestrator.remote.id_tokens import IdTokens
from labrun_orchestrator.runs.ledger import Ledger
from labrun_orchestrator.runs.runs import Runs
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.blobs import Blobs
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account
from labrun_orchestrator.teaching.board import Boards
from labrun_orchestrator.teaching.classes import Classes
from labrun_orchestrator.teaching.lab_shares import LabShares
from labrun_orchestrator.teaching.members import Members
from labrun_orchestrator.teaching.notes import Notes
from labrun_orchestrator.teaching.overview import Overviews
from labrun_orchestrator.teaching.pupils import Pupils
from labrun_orchestrator.teaching.questions import Questions
from labrun_orchestrator.teaching.rosters import Rosters
from labrun_orchestrator.teaching.schedules import Schedules
from labrun_orchestrator.teaching.staff import Staffing
from labrun_orchestrator.teaching.warming import Warming
from labrun_orchestrator.throttle import Throttle
from labrun_orchestrator.vault import Vault


class Services:
    """All of an installation's services. Making them connects to nothing."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.installation = installation.load(settings)
        self.database = database = Database(self.installation.database_url)
        self.bus = bus = Bus(self.installation.redis_url)
        self.throttle = throttle = Throttle(bus)
        self.outbox = outbox = Outbox(settings, database)
        self.vault = vault = Vault(self.installation.key("vault"))

        self.gateway = Gateway(self.installation)
        self.hosts = Hosts(database)
        self.labs = labs = Labs(settings, database, bus)
        self.notices = Notices(database, bus)

        self.blobs = Blobs(database)
        self.catalogue = catalogue = Catalogue(database)
        self.library = Library(settings, database, bus, self.blobs, catalogue)
        self.folders = CourseFolders(database, self.library)
        self.checks = CourseChecks(settings, database)
        self.downloads = Downloads(database)
        self.search = Search(catalogue)

        self.runs = Runs(database, bus, labs, throttle)
        self.ledger = Ledger(settings, database, bus)
        self.workbook = Workbook(database, bus, catalogue, throttle)
        self.exports = Exports(database, catalogue, self.workbook, self.runs, throttle)

        self.sessions = Sessions(database, bus)
        self.invitations = Invitations(settings, database, throttle)
        self.signup = SignUp(settings, database, throttle, outbox, self.invitations)
        self.access = Access(settings, database, self.sessions, self.signup, throttle, outbox)
        self.directory = directory = Directory(database, self.sessions, labs, outbox)
        self.second_factors = SecondFactors(settings, database, bus, vault, self.access, throttle)
        self.handshakes = Handshakes(database, throttle)
        self.identities = Identities(settings, database, self.access)
        self.oidc = OpenIdConnect(settings, self.handshakes)

        self.sources = Sources(database, self.blobs)
        self.storage = Storage(settings, database)
        self.authoring = Authoring(
            settings, database, bus, self.library, self.checks, self.storage, directory, throttle
        )
        self.editing = Editing(self.library, self.sources, self.storage, throttle)

        self.classes = classes = Classes(settings, database, bus, catalogue)
        self.staffing = Staffing(database, bus, directory, classes, throttle)
        self.members = Members(database, bus, throttle)
        self.rosters = Rosters(database)
        self.pupils = Pupils(settings, database, self.sessions, throttle)
        self.schedules = Schedules(database, bus, classes)
        self.boards = Boards(database, classes, self.members)
        self.overviews = Overviews(database, classes, self.members, self.schedules)
        self.notes = Notes(database, bus, classes)
        self.warming = Warming(
            settings, database, catalogue, classes, self.boards, labs, self.hosts
        )
        self.questions = Questions(database, bus, throttle)
        self.lab_shares = LabShares(database, bus, throttle)

        self.assignments = assignments = Assignments(database, bus, self.hosts, catalogue, classes)
        self.hand_ins = hand_ins = HandIns(database, bus, catalogue, assignments, throttle)
        self.hand_in_files = files = HandInFiles(database, bus, self.blobs, assignments, hand_ins)
        self.marking_queue = MarkingQueue(database, catalogue, assignments, hand_ins, files)
        self.gradebook = Gradebook(database)
        self.reviews = Reviews(assignments, hand_ins, files, self.gradebook)
        self.marking = Marking(database, bus)
        self.homework_exports = HomeworkExports(
            database, assignments, hand_ins, files, self.gradebook
        )

        remote = Remote(allow_loopback=settings.url.startswith("http:"))
        self.signing_keys = keys = SigningKeys(database, vault)
        self.platforms = platforms = Platforms(database, remote)
        self.registrations = Registrations(settings, database, remote, platforms)
        self.launches = Launches(settings, platforms, self.handshakes, IdTokens(remote))
        self.frames = frames = Frames(database, throttle)
        self.platform_classes = theirs = PlatformClasses(database, bus, catalogue, classes)
        self.deep_links = DeepLinks(
            settings, database, remote, keys, platforms, frames, theirs, classes, assignments
        )
        self.mark_outbox = MarkOutbox(database, assignments)
        self.platform_sync = PlatformSync(database, bus, remote, keys, assignments)

        self.sealed_secrets = SealedSecrets(database, vault)
        self.admin_queries = AdminQueries(database)
        self.backups = Backups(settings, database, self.hosts, self.gateway)
        self.restorer = Restorer(database, self.hosts, self.gateway)
        self.retention = Retention(settings, database, outbox, self.ledger, self.directory)

    @property
    def operator_actions(self) -> AdminActions:
        return self.admin_actions(Operator())

    def admin_actions(self, actor: Account | Operator) -> AdminActions:
        return AdminActions(
            actor,
            self.database,
            self.labs,
            self.notices,
            self.hosts,
            self.library,
            self.checks,
            self.downloads,
            self.directory,
            self.classes,
            self.staffing,
            self.access,
            self.signup,
            self.invitations,
        )

    def sign_in_actions(self, actor: Account | Operator) -> SignInActions:
        return SignInActions(
            self.admin_actions(actor),
            self.access,
            self.second_factors,
            self.platforms,
            self.registrations,
            self.signing_keys,
        )
