//! Reading a text file in whichever encoding an editor or a spreadsheet gave it.

use std::path::Path;

use encoding_rs::{Encoding, WINDOWS_1252};

use crate::{Fault, InputError};

/// The file's text, and a notice if its encoding had to be guessed.
pub fn read_text(path: &Path) -> Result<(String, Option<String>), InputError> {
    if path.is_dir() {
        return Err(Fault::Folder.at(path));
    }
    let bytes = std::fs::read(path).map_err(|cause| Fault::Unreadable(cause).at(path))?;
    let (text, guessed) = decode(bytes).map_err(|fault| fault.at(path))?;
    if text.contains('\0') {
        return Err(Fault::NotText.at(path));
    }
    Ok((text, guessed.then(|| format!("{} is not UTF-8, so it was read as Windows-1252", path.display()))))
}

fn decode(bytes: Vec<u8>) -> Result<(String, bool), Fault> {
    if let Some((encoding, mark)) = Encoding::for_bom(&bytes) {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
        return Ok((text.ok_or(Fault::NotText)?.into_owned(), false));
    }
    let error = match String::from_utf8(bytes) {
        Ok(text) => return Ok((text, false)),
        Err(error) => error,
    };
    let bytes = error.as_bytes();
    if bytes.contains(&0) {
        return Err(Fault::NotText);
    }
    // Either reading of a mixed file would split one spelling into two.
    if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) {
        let line = bytes[..error.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        return Err(Fault::MixedEncoding { line });
    }
    Ok((WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned(), true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_encodings_give_the_same_text() {
        let utf16 = "\u{feff}café".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (bytes, guessed) in [("\u{feff}café".into(), false), (utf16, false), (b"caf\xe9".to_vec(), true)] {
            assert_eq!(decode(bytes).unwrap(), ("café".into(), guessed));
        }
    }

    #[test]
    fn a_mix_of_encodings_is_refused_with_its_line() {
        assert!(matches!(decode(b"caf\xc3\xa9\ncaf\xe9\n".to_vec()), Err(Fault::MixedEncoding { line: 2 })));
    }
}
