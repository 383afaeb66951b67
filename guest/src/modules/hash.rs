use hmac::digest::core_api::BlockSizeUser;
use hmac::{Mac, SimpleHmac};
use md5::Md5;
use mlua::{BorrowedBytes, Lua, LuaString, Table, Value};
use sha1::Sha1;
#[cfg(feature = "portable")]
use sha2::Sha256;
use sha2::{Digest, Sha512};
use subtle::ConstantTimeEq;

use super::Module;
use super::lines::Reader;
use super::options::Options;
#[cfg(not(feature = "portable"))]
use super::sha256::Sha256;
use crate::failure::{Raise, error, quoted};
use crate::platform::{Failure, signing};

pub fn install(hash: &Module) -> mlua::Result<()> {
    install_digest::<Md5>(hash, "hash.md5", "hash.hmac_md5")?;
    install_digest::<Sha1>(hash, "hash.sha1", "hash.hmac_sha1")?;
    install_digest::<Sha256>(hash, "hash.sha256", "hash.hmac_sha256")?;
    install_digest::<Sha512>(hash, "hash.sha512", "hash.hmac_sha512")?;
    hash.function("hex", |_, bytes: BorrowedBytes| Ok(to_hex(&bytes)))?;
    hash.function("unhex", |lua, digits: BorrowedBytes| {
        let bytes = hex::decode(digits);
        lua.create_string(
            bytes.map_err(|cause| error(format!("hash.unhex: not valid hexadecimal: {cause}")))?,
        )
    })?;
    hash.function("equal", |_, (a, b): (BorrowedBytes, BorrowedBytes)| {
        Ok(bool::from(a.ct_eq(&b)))
    })?;
    hash.function("sign", sign)?;
    hash.function("verify", verify)?;
    hash.function(
        "hash_file",
        |_, (path, algorithm): (String, Option<String>)| {
            let reader = Reader::open(path).or_raise("hash.hash_file")?;
            // Not MD5: airsl refuses it here, and its recorded cases hold us to that.
            let digest = match algorithm.as_deref() {
                None | Some("sha256") => digest_file::<Sha256>(reader),
                Some("sha1") => digest_file::<Sha1>(reader),
                Some("sha512") => digest_file::<Sha512>(reader),
                Some(other) => {
                    let other = quoted(other);
                    return Err(error(format!(
                        "hash.hash_file: {other} is not a known algorithm; use sha256, sha512 or sha1"
                    )));
                }
            };
            digest.or_raise("hash.hash_file")
        },
    )
}

fn sign(
    lua: &Lua,
    (key, message, options): (String, BorrowedBytes, Option<Table>),
) -> mlua::Result<LuaString> {
    let (digest, is_raw) = signing_options("hash.sign", options.as_ref())?;
    let signature = signing::sign(&key, digest, &message).or_raise("hash.sign")?;
    match is_raw {
        true => lua.create_string(signature),
        false => lua.create_string(to_hex(&signature)),
    }
}

/// The signature comes from a stranger, so one that is missing or is not hexadecimal is merely wrong.
fn verify(
    lua: &Lua,
    (key, message, signature, options): (String, BorrowedBytes, Value, Option<Table>),
) -> mlua::Result<bool> {
    let (digest, is_raw) = signing_options("hash.verify", options.as_ref())?;
    let signature = lua.coerce_string(signature)?.map(|text| text.as_bytes());
    let signature = signature.as_deref().unwrap_or_default();
    let signature = match is_raw {
        true => signature.into(),
        false => hex::decode(signature).unwrap_or_default(),
    };
    signing::verify(&key, digest, &message, &signature).or_raise("hash.verify")
}

/// The digest, and whether the signature is raw.
fn signing_options(
    operation: &'static str,
    options: Option<&Table>,
) -> mlua::Result<(signing::Digest, bool)> {
    let options = Options::optional(operation, options, &["algorithm", "raw"])?;
    let digest = match options.text("algorithm")?.as_deref() {
        None | Some("sha256") => signing::Digest::Sha256,
        Some("sha512") => signing::Digest::Sha512,
        Some("sha1") => signing::Digest::Sha1,
        Some(_) => return Err(options.must_be("algorithm", "sha256, sha512 or sha1")),
    };
    Ok((digest, options.flag("raw")? == Some(true)))
}

fn install_digest<D: Digest + BlockSizeUser>(
    hash: &Module,
    plain: &'static str,
    keyed: &'static str,
) -> mlua::Result<()> {
    hash.function(
        &plain["hash.".len()..],
        move |lua, (bytes, options): (BorrowedBytes, Value)| {
            output(lua, plain, &D::digest(bytes), &options)
        },
    )?;
    hash.function(
        &keyed["hash.".len()..],
        move |lua, (key, message, options): (BorrowedBytes, BorrowedBytes, Value)| {
            let mac =
                SimpleHmac::<D>::new_from_slice(&key).expect("HMAC takes a key of any length");
            output(
                lua,
                keyed,
                &mac.chain_update(message).finalize().into_bytes(),
                &options,
            )
        },
    )
}

/// An extra argument that is no table is ignored: `sha256(text:gsub(…))` passes a count.
fn output(
    lua: &Lua,
    operation: &'static str,
    digest: &[u8],
    options: &Value,
) -> mlua::Result<LuaString> {
    match Options::optional(operation, options.as_table(), &["raw"])?.flag("raw")? {
        Some(true) => lua.create_string(digest),
        _ => lua.create_string(to_hex(digest)),
    }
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
