"""Ed25519 signatures with the identity key from which a peer id is derived."""

from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey, VerifyKey


def sign_message(seed: bytes, message: bytes) -> bytes:
    return SigningKey(seed).sign(message).signature


def is_signature_valid(public_key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        VerifyKey(public_key).verify(message, signature)
    except BadSignatureError:
        return False
    return True
