//! The `signing` interface: HMAC with a key that stays in the host.

use subtle::ConstantTimeEq;

use crate::sandbox::gate::secrets::SigningKey;
use crate::sandbox::wit::signing::{self, Digest};
use crate::sandbox::{BYTE, Fault, Gate, HASHED_BYTE, Host, per};

/// The most that is hashed between two looks at the budget.
const CHUNK_BYTES: usize = 256 * 1024;

async fn sign(
    gate: &Gate,
    operation: &'static str,
    key: &str,
    digest: Digest,
    message: &[u8],
) -> Result<Vec<u8>, Fault> {
    let algorithm = match digest {
        Digest::Sha1 => ring::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        Digest::Sha256 => ring::hmac::HMAC_SHA256,
        Digest::Sha512 => ring::hmac::HMAC_SHA512,
    };
    let mut signer = gate.permit(operation, SigningKey(key, algorithm))?;
    for chunk in message.chunks(CHUNK_BYTES) {
        gate.charge(per(HASHED_BYTE, chunk.len()))?;
        gate.take_turns().await;
        signer.update(chunk);
    }
    Ok(signer.sign().as_ref().into())
}

impl signing::Host for Host {
    async fn sign(
        &mut self,
        key: String,
        digest: Digest,
        message: Vec<u8>,
    ) -> Result<Vec<u8>, Fault> {
        let gate = &self.gate;
        let call = gate.call("signing.sign", &(&key, digest, &message));
        call.naming(&[&key])
            .costing(per(BYTE, message.len()))
            .serve(sign(gate, "secret.sign", &key, digest, &message))
            .await
    }

    async fn verify(
        &mut self,
        key: String,
        digest: Digest,
        message: Vec<u8>,
        signature: Vec<u8>,
    ) -> Result<bool, Fault> {
        let gate = &self.gate;
        let call = gate.call("signing.verify", &(&key, digest, &message, &signature));
        call.naming(&[&key])
            .costing(per(BYTE, message.len() + signature.len()))
            .serve(async {
                let expected = sign(gate, "secret.verify", &key, digest, &message).await?;
                Ok(expected.ct_eq(&signature).into())
            })
            .await
    }
}
