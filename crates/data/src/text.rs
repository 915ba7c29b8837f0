//! Reading a text file in whichever encoding an editor or a spreadsheet gave it.

use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};

use crate::{Fault, InputError};

/// The file's text, and a notice if it was taken for Windows-1252.
pub fn read_text(path: &Path) -> Result<(String, Option<String>), InputError> {
    let bytes = if path.is_dir() { Err(Fault::Folder) } else { std::fs::read(path).map_err(Fault::Unreadable) };
    bytes.and_then(|bytes| decode(path, &bytes)).map_err(|fault| fault.at(path))
}

/// As [`read_text`], for the `bytes` of the file.
pub(crate) fn decode(path: &Path, bytes: &[u8]) -> Result<(String, Option<String>), Fault> {
    // A byte-order mark overrides the encoding that is asked for.
    let (text, encoding, is_malformed) = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(Fault::NotText);
    }
    let notice = format!("{} is not UTF-8, so it was read as Windows-1252", path.display());
    Ok((text.into_owned(), (encoding == WINDOWS_1252).then_some(notice)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_encodings_give_the_same_text() {
        let utf16 = "\u{feff}„groß“".encode_utf16().flat_map(u16::to_le_bytes).collect();
        // The last two bytes in Windows-1252 happen to be a letter in UTF-8.
        let files = [
            ("„groß“".into(), false),
            ("\u{feff}„groß“".into(), false),
            (utf16, false),
            (b"\x84gro\xdf\x93".to_vec(), true),
        ];
        for (bytes, has_notice) in files {
            let (text, notice) = decode(Path::new("t.csv"), &bytes).unwrap();
            assert_eq!((&*text, notice.is_some()), ("„groß“", has_notice));
        }
    }
}
