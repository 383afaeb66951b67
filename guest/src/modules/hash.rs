use hmac::{Hmac, Mac};
use mlua::BorrowedBytes;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::Module;
use super::lines::Reader;
use crate::failure::{Raise, error, quoted};
use crate::platform::Failure;

pub fn install(hash: &Module) -> mlua::Result<()> {
    hash.function("sha256", |_, bytes: BorrowedBytes| {
        Ok(to_hex(&Sha256::digest(bytes)))
    })?;
    hash.function("sha1", |_, bytes: BorrowedBytes| {
        Ok(to_hex(&Sha1::digest(bytes)))
    })?;
    hash.function("hex", |_, bytes: BorrowedBytes| Ok(to_hex(&bytes)))?;
    hash.function(
        "hmac_sha256",
        |_, (key, message): (BorrowedBytes, BorrowedBytes)| {
            let mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
            Ok(to_hex(&mac.chain_update(message).finalize().into_bytes()))
        },
    )?;
    hash.function(
        "hash_file",
        |_, (path, algorithm): (String, Option<String>)| {
            let reader = Reader::open(path).or_raise("hash.hash_file")?;
            let digest = match algorithm.as_deref() {
                None | Some("sha256") => digest_file::<Sha256>(reader),
                Some("sha1") => digest_file::<Sha1>(reader),
                Some(other) => {
                    let other = quoted(other);
                    return Err(error(format!(
                        "hash.hash_file: {other} is not a known algorithm; use sha256 or sha1"
                    )));
                }
            };
            digest.or_raise("hash.hash_file")
        },
    )
}

fn to_hex(bytes: &[u8]) -> mlua::BString {
    let mut digits = vec![0; 2 * bytes.len()];
    hex::encode_to_slice(bytes, &mut digits).expect("there are two digits for each byte");
    digits.into()
}

fn digest_file<D: Digest>(mut reader: Reader) -> Result<mlua::BString, Failure> {
    let mut digest = D::new();
    while let Some(chunk) = reader.next_chunk()? {
        digest.update(chunk);
    }
    Ok(to_hex(&digest.finalize()))
}
