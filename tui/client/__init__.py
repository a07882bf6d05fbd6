"""Access to a profile's peer, in this process or in another one.

This module must not import the plugin: a command that finds a running peer does not load it.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from commonfinder.plugin import AsyncPeerProxy

type Client = AsyncPeerProxy
"""The typed asyncio client of a local or remote peer."""
