//! Compressing a part of the page, which `links.js` unpacks when a reader opens it.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// `html` in zlib's format, as Base64.
pub(crate) fn packed(html: &str) -> String {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    let bytes = encoder.write_all(html.as_bytes()).and_then(|()| encoder.finish());
    base64(&bytes.expect("writing to memory does not fail"))
}

/// A browser reads it without padding.
fn base64(bytes: &[u8]) -> String {
    let digits = |chunk: &[u8]| {
        let bits = (0..3).fold(0, |bits, at| (bits << 8) | usize::from(chunk.get(at).copied().unwrap_or(0)));
        (0..=chunk.len()).map(move |at| char::from(DIGITS[(bits >> (18 - 6 * at)) & 63]))
    };
    bytes.chunks(3).flat_map(digits).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn base64_is_that_of_rfc_4648() {
        assert_eq!(
            ["foob", "fooba", "foobar"].map(|text| super::base64(text.as_bytes())),
            ["Zm9vYg", "Zm9vYmE", "Zm9vYmFy"]
        );
    }
}
