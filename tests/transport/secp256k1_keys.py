"""libp2p secp256k1 keys on `cryptography`, because libp2p's own classes need `coincurve`."""

from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from libp2p.crypto.keys import KeyPair, KeyType, PrivateKey, PublicKey


@dataclass(eq=False)
class Secp256k1PublicKey(PublicKey):
    key: ec.EllipticCurvePublicKey

    def get_type(self):
        return KeyType.Secp256k1

    def to_bytes(self):
        return self.key.public_bytes(Encoding.X962, PublicFormat.CompressedPoint)

    def verify(self, data, signature):
        self.key.verify(signature, data, ec.ECDSA(SHA256()))
        return True


@dataclass(eq=False)
class Secp256k1PrivateKey(PrivateKey):
    key: ec.EllipticCurvePrivateKey

    def get_type(self):
        return KeyType.Secp256k1

    def to_bytes(self):
        return self.key.private_numbers().private_value.to_bytes(32)

    def sign(self, data):
        return self.key.sign(data, ec.ECDSA(SHA256()))

    def get_public_key(self):
        return Secp256k1PublicKey(self.key.public_key())


def create_secp256k1_key_pair():
    private_key = Secp256k1PrivateKey(ec.generate_private_key(ec.SECP256K1()))
    return KeyPair(private_key, private_key.get_public_key())
