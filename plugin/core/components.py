"""Constructs the protocol components. Their order here has no effect on behaviour."""

from ..protocols.account_channel import AccountChannel
from ..protocols.accounts import AccountDirectory
from ..protocols.context import Context
from ..protocols.friendship.address_propagation import AddressPropagation
from ..protocols.friendship.barrier import SyncBarrier
from ..protocols.friendship.contacts import ContactManager
from ..protocols.friendship.directory import NameDirectory
from ..protocols.friendship.grants import GrantExchange
from ..protocols.friendship.identity import IdentityManager
from ..protocols.friendship.invites import InviteManager
from ..protocols.friendship.recovery import RecoveryManager
from ..protocols.friendship.request_forwarder import RequestForwarder
from ..protocols.friendship.request_routing import RequestRouter
from ..protocols.friendship.requests import RequestManager
from ..protocols.friendship.routes import RouteTable
from ..protocols.mailboxes import MailboxDepositor, MailboxRegistry
from ..protocols.search.candidate import Candidate
from ..protocols.search.dispatcher import SearchDispatcher
from ..protocols.search.match_names import MatchNames
from ..protocols.search.recommender import Recommender
from ..protocols.search.results import ResultBuilder
from ..protocols.search.reveals import RevealExchange
from ..protocols.search.search_profile import SearchProfile
from ..protocols.search.search_queue import SearchQueue
from ..protocols.search.searcher import Searcher
from ..protocols.suggestions.card_cache import CardCache
from ..protocols.suggestions.card_fetcher import CardFetcher
from ..protocols.suggestions.card_provider import CardProvider
from ..protocols.suggestions.digest_publisher import DigestPublisher
from ..protocols.suggestions.digest_store import DigestStore
from ..protocols.suggestions.filter_matcher import FilterMatcher
from ..protocols.suggestions.filter_publisher import FilterPublisher
from ..protocols.suggestions.introductions import Introductions
from ..protocols.suggestions.ranker import SuggestionRanker
from ..protocols.suggestions.scorer import CandidateScorer
from ..protocols.suggestions.shortlist import Shortlist
from ..protocols.training.coordinate_exchange import CoordinateExchange
from ..protocols.training.sample_fetcher import SampleFetcher
from ..protocols.training.sample_provider import SampleProvider
from ..protocols.training.trainer import Trainer
from ..protocols.training.training_set import TrainingSet


class Components:
    def __init__(self, context: Context) -> None:
        self.filter_publisher = FilterPublisher(context)
        self.matcher = FilterMatcher(context)
        self.coordinates = CoordinateExchange(context)
        self.introductions = Introductions(context, self.matcher)
        self.digest_publisher = DigestPublisher(context, self.introductions, self.coordinates)
        self.card_provider = CardProvider(context, self.introductions)
        self.digests = DigestStore(context, self.matcher)
        self.card_cache = CardCache(context)
        self.cards = CardFetcher(context, self.digests, self.card_cache)
        self.scorer = CandidateScorer(context, self.digests, self.cards)
        self.shortlist = Shortlist(context, self.digests, self.cards, self.card_cache, self.scorer)
        self.ranker = SuggestionRanker(context, self.digests, self.card_cache, self.scorer)

        self.sample_provider = SampleProvider(context, self.introductions, self.matcher)
        self.sample_fetcher = SampleFetcher(context)
        self.training_set = TrainingSet(context, self.matcher, self.digests, self.sample_fetcher)
        self.trainer = Trainer(
            context,
            self.coordinates,
            self.digests,
            self.cards,
            self.training_set,
            self.sample_fetcher,
        )

        self.contacts = ContactManager(context)
        self.identity = IdentityManager(context, self.contacts)
        self.grants = GrantExchange(context, self.contacts, self.identity, self.matcher)
        self.invites = InviteManager(context, self.contacts)
        self.addresses = AddressPropagation(context, self.contacts, self.matcher)
        self.routes = RouteTable(context)
        self.forwarder = RequestForwarder(context, self.routes, self.introductions)
        self.router = RequestRouter(context, self.cards, self.routes, self.forwarder)
        self.requests = RequestManager(context, self.contacts, self.routes, self.router)
        self.recovery = RecoveryManager(context, self.contacts, self.identity)
        self.registry = MailboxRegistry(context, self.contacts)
        self.depositor = MailboxDepositor(context, self.contacts)
        self.accounts = AccountDirectory(context, self.contacts, self.identity)
        self.account_channel = AccountChannel(context)
        self.directory = NameDirectory(context)
        self.barrier = SyncBarrier(context)

        self.search_profile = profile = SearchProfile(context)
        self.search_queue = queue = SearchQueue(context)
        self.candidate = Candidate(context, profile, queue)
        self.recommender = Recommender(
            context, profile, queue, self.candidate, self.introductions, self.matcher
        )
        self.match_names = names = MatchNames(context, self.digests, self.cards, self.shortlist)
        self.searcher = Searcher(context, profile, queue, self.digests, names)
        self.search_results = ResultBuilder(context, profile, names, self.cards, self.card_cache)
        self.reveals = RevealExchange(
            context, queue, self.searcher, self.recommender, self.routes, self.requests
        )
        self.search_dispatcher = SearchDispatcher(
            context, queue, self.candidate, self.recommender, self.searcher, self.reveals
        )
