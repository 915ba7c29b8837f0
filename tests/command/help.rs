//! What the command says of itself.

use crate::harness::*;

#[test]
fn completions_have_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = Sample::new().call(&format!("completions {shell}"), 0).stdout;
        assert!(["predict", "dry-run", "overwrite"].iter().all(|word| script.contains(word)), "{shell}");
    }
}

#[test]
fn extraction_points_to_the_python_package() {
    Sample::new().call("extract gpt2 texts.txt --out states", 2).assert_says(&["pip install"]);
}
