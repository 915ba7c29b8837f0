//! Compressing a part of the page, which `links.js` unpacks when a reader opens it.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;

/// `html` in zlib's format, as Base64.
pub(crate) fn packed(html: &str) -> String {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    let bytes = encoder.write_all(html.as_bytes()).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(bytes.expect("writing to memory does not fail"))
}
