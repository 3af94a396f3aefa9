"""A store in Redis or Valkey, for workers on several machines.

The log is a stream whose entry ids are the cursors, as `position-stamp`. Each call is one Lua
script, which the server runs with nothing in between and writes to its append-only file as one
transaction. No key has an expiry time, so only an `allkeys-*` policy could evict one.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from countwise.live.store import CHUNKS_TO_DELETE, Cursor, Record, Store, StoreError

try:
    import redis
except ImportError as error:
    raise StoreError("A store in Redis needs redis-py: pip install 'countwise[live]'") from error

_KEYS = b"countwise:log", b"countwise:state", b"countwise:chunks"

# The hash `state` has the cursors `head` and `snapshot`, and the `manifest`. The fields of the hash
# `chunks` are `cursor:index`.
_PRELUDE = """
local log, state, chunks = KEYS[1], KEYS[2], KEYS[3]
local cursor = ARGV[1]
local function position(text) return tonumber(string.match(text, '^%d+')) end
"""
# Records come back as the lines of one string, since redis-py is slow to parse nested arrays.
_READ_AND_APPEND = """
local limit, stamp, body = tonumber(ARGV[2]), ARGV[3], ARGV[4]
local head, lines = redis.call('HGET', state, 'head'), {}
if head ~= cursor or redis.call('EXISTS', log) == 0 then
    local records = redis.call('XRANGE', log, cursor, '+', 'COUNT', limit + 1)
    if not head or #records == 0 or records[1][1] ~= cursor then return false end
    for i = 2, #records do lines[i - 1] = records[i][1] .. '-' .. records[i][2][2] end
end
if body then
    head = string.format('%d-%s', position(head) + 1, stamp)
    redis.call('XADD', log, head, 'body', body)
    redis.call('HSET', state, 'head', head)
    lines[#lines + 1] = head .. '-'
end
return table.concat(lines, '\\n')
"""
_TRIM = "return redis.call('XTRIM', log, 'MINID', '~', ARGV[1], 'LIMIT', ARGV[2])"
_TRIM_EXACTLY = "return redis.call('XTRIM', log, 'MINID', ARGV[1])"
_REWRITE = """
local records = redis.call('XRANGE', log, '-', '+')
redis.call('UNLINK', log)
for _, record in ipairs(records) do redis.call('XADD', log, record[1], unpack(record[2])) end
"""
_SNAPSHOTS = """
local published = redis.call('HGET', state, 'snapshot')
local is_newer = not published or position(cursor) > position(published)
"""
_PUT_CHUNK = f"""{_SNAPSHOTS}
return is_newer and redis.call('HSET', chunks, cursor .. ':' .. ARGV[2], ARGV[3]) >= 0
"""
_PUBLISH = f"""{_SNAPSHOTS}
if not is_newer then return published == cursor end
for index = 0, ARGV[2] - 1 do
    if redis.call('HEXISTS', chunks, cursor .. ':' .. index) == 0 then return false end
end
if position(cursor) == 0 then
    redis.call('XADD', log, cursor, 'body', '')
    redis.call('HSET', state, 'head', cursor)
elseif #redis.call('XRANGE', log, cursor, cursor) == 0 then
    return false
end
-- Deleting comes first, since a full server takes no other first write.
redis.call('HDEL', state, 'snapshot')
redis.call('HSET', state, 'snapshot', cursor, 'manifest', ARGV[3])
return true
"""
_DISCARD = f"""{_SNAPSHOTS}
local n_left = {CHUNKS_TO_DELETE}
for _, field in ipairs(redis.call('HKEYS', chunks)) do
    local of = string.match(field, '^[^:]+')
    if of ~= published and (of == cursor or position(of) < position(cursor)) then
        if n_left == 0 then return false end
        n_left = n_left - redis.call('HDEL', chunks, field)
    end
end
return true
"""


class RedisStore(Store):
    def __init__(self, url: str, durable: bool, timeout: float) -> None:
        self._durable, self.timeout, self._is_open = durable, timeout, False
        self.name, self._connection = _parse(url, timeout)

    def read(self, after: Cursor, limit: int) -> list[Record] | None:
        return _records(self._run(_READ_AND_APPEND, _id(after), limit))

    def append(
        self, after: Cursor, limit: int, stamp: int, body: bytes
    ) -> tuple[Cursor, list[Record]] | None:
        records = _records(self._run(_READ_AND_APPEND, _id(after), limit, stamp, body))
        return None if records is None else (Cursor(*records.pop()[:2]), records)

    def trim(self, before: int, limit: int) -> bool:
        """Only the approximate form of XTRIM takes a limit."""
        if self._run(_TRIM, before, limit):
            return False
        self._run(_TRIM_EXACTLY, before)
        return True

    def scrub(self) -> bool:
        """A stream only marks an entry as deleted while its node has others, so make it anew."""
        self._run(_REWRITE)
        return True

    def manifest(self) -> bytes | None:
        return self._command(b"HGET", _KEYS[1], b"manifest")

    def put_chunk(self, snapshot: Cursor, index: int, data: bytes) -> bool:
        return bool(self._run(_PUT_CHUNK, _id(snapshot), index, data))

    def get_chunk(self, snapshot: Cursor, index: int) -> bytes | None:
        return self._command(b"HGET", _KEYS[2], b"%s:%d" % (_id(snapshot), index))

    def publish(self, snapshot: Cursor, n_chunks: int, manifest: bytes) -> bool:
        return bool(self._run(_PUBLISH, _id(snapshot), n_chunks, manifest))

    def discard(self, snapshot: Cursor) -> bool:
        return bool(self._run(_DISCARD, _id(snapshot)))

    def size(self) -> int:
        return sum(self._command(b"MEMORY", b"USAGE", key, b"SAMPLES", b"0") or 0 for key in _KEYS)

    def close(self) -> None:
        self._is_open = False
        self._connection.disconnect()

    def _run(self, script: str, *arguments: bytes | int) -> Any:
        rest = b"".join(map(_packed, arguments))
        try:
            return self._exchange(_script_call(script, len(arguments), False) + rest)
        except _UnknownScript:
            return self._exchange(_script_call(script, len(arguments), True) + rest)

    def _command(self, *words: bytes) -> Any:
        return self._exchange(_command(words))

    def _exchange(self, command: bytes) -> Any:
        """A connection that has been open may be dead, so it gets a second try with a new one.

        That may repeat an append, which does no more harm than any other retry.
        """
        was_open = self._is_open
        try:
            if not was_open:
                self._check_server()
            self._is_open = False  # after any interruption, a reply may still be on its way
            self._connection.send_packed_command([command], check_health=False)
            reply = self._connection.read_response()
            self._is_open = True
            return reply
        except redis.exceptions.NoScriptError:
            self._is_open = True
            raise _UnknownScript from None
        except StoreError:
            raise
        except (redis.RedisError, OSError) as error:
            if was_open and isinstance(error, redis.ConnectionError):
                return self._exchange(command)
            reason, password = str(error).rstrip("."), self._connection.password
            reason = reason.replace(password, "***") if password else reason  # it may quote AUTH
            raise StoreError(f"Cannot use {self.name}: {reason}.") from None

    def _send(self, *words: bytes) -> Any:
        self._connection.send_packed_command([_command(words)])
        return self._connection.read_response()

    def _check_server(self) -> None:
        """For each new connection, since a server may come back with other settings."""
        self._connection.disconnect()
        self._connection.connect()
        with suppress(redis.ResponseError):  # a hosted server may not tell
            if self._send(b"ROLE")[0] != b"master":
                raise StoreError(f"{self.name} is a replica, which may be behind. Use its primary.")
        if self._durable and (problems := self._unsafe_settings()):
            raise StoreError(
                f"{self.name} may lose events that it has acknowledged: {'; '.join(problems)}. "
                "Change that, or accept the risk with durable=False."
            )

    def _unsafe_settings(self) -> list[str]:
        wanted = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
        try:
            found = {name: self._setting(name) for name in (*wanted, "maxmemory-policy")}
        except (redis.ResponseError, IndexError):
            return ["it does not let CONFIG GET show its settings"]
        if found["maxmemory-policy"].startswith("allkeys"):
            wanted["maxmemory-policy"] = "noeviction"
        return [
            f"{name} is {found[name]}, and must be {value}"
            for name, value in wanted.items()
            if found[name] != value
        ]

    def _setting(self, name: str) -> str:
        return self._send(b"CONFIG", b"GET", name.encode())[1].decode()


class _UnknownScript(Exception):
    """A server forgets its scripts when it restarts."""


def _parse(url: str, timeout: float) -> tuple[str, Any]:
    """The URL without its secrets, and a connection to it that is not yet open."""
    try:
        parts = urlsplit(url)
        if "@" in parts.path + parts.query + parts.fragment:  # a password was cut short
            raise ValueError
        defaults = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
        options = defaults | redis.connection.parse_url(url)
        options |= {"protocol": 2, "decode_responses": False}
        connection = redis.ConnectionPool(**options).make_connection()
        if parts.scheme != "unix" and parts.path.strip("/"):
            int(parts.path.strip("/"))  # redis-py would take database 0 in its place
    except (ValueError, TypeError, redis.RedisError):
        raise ValueError(
            "The store's URL must have the form redis://[USER:PASSWORD@]HOST[:PORT][/NUMBER], or "
            "start with rediss:// or unix://. Percent-encode any of @ / ? # & in the password."
        ) from None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}", connection


def _packed(word: bytes | int) -> bytes:
    """Commands are packed here: redis-py takes longer for that than Redis takes to run them."""
    word = b"%d" % word if isinstance(word, int) else word
    return b"$%d\r\n%s\r\n" % (len(word), word)


def _command(words: Sequence[bytes], n_more: int = 0) -> bytes:
    return b"*%d\r\n%s" % (len(words) + n_more, b"".join(map(_packed, words)))


@cache
def _script_call(script: str, n_arguments: int, with_source: bool) -> bytes:
    """The command that runs a script, up to its arguments."""
    source = (_PRELUDE + script).encode()
    digest = hashlib.sha1(source, usedforsecurity=False).hexdigest().encode()
    start = (b"EVAL", source) if with_source else (b"EVALSHA", digest)
    return _command([*start, b"3", *_KEYS], n_arguments)


def _id(cursor: Cursor) -> bytes:
    return b"%d-%d" % cursor


def _records(reply: bytes | None) -> list[Record] | None:
    if not reply:
        return None if reply is None else []
    fields = (line.split(b"-", 2) for line in reply.splitlines())
    return [(int(position), int(stamp), body) for position, stamp, body in fields]
