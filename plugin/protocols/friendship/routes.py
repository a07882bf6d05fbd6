"""Routes to search matches and to the recipients of friend requests, stored hop by hop."""

from ...limits import DAY
from ...state.records import Route
from ..context import Component

ROUTE_LIFETIME = 7 * DAY


class RouteTable(Component):
    def add_route(self, route_id: str, previous_hop: str | None, next_hop: str | None) -> Route:
        """An existing route is never replaced."""
        routes = self._profile.routes
        if route_id not in routes:
            routes.put(route_id, Route(previous_hop, next_hop, self._context.now + ROUTE_LIFETIME))
        return routes[route_id]

    def extend_expiry(self, route_id: str, expires: float) -> Route:
        route = self._profile.routes[route_id]
        route.expires = max(route.expires, expires)
        self._profile.routes.mark_dirty(route_id)
        return route

    def get_adjacent_hop(self, route_id: str) -> str:
        """For a route that ends at this peer. Empty if the route has expired."""
        route = self._profile.routes.get(route_id)
        return (route.previous_hop or route.next_hop or "") if route else ""

    def run_maintenance(self) -> None:
        routes = self._profile.routes
        routes.remove_where(lambda _, route: route.expires <= self._context.now)
        self._profile.match_routes.remove_where(lambda _, match: match.route_id not in routes)
