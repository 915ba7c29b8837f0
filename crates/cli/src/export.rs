//! The arguments of `burnprobe export`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub(crate) struct Export {
    /// The results folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// gguf is a control vector for llama.cpp
    #[arg(long, value_parser = ["gguf"], default_value = "gguf")]
    format: String,
    /// The file to write [default: directions.gguf in DIR]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The task, if the study has several
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// The probe whose weights are the direction, if the study has several
    #[arg(long, value_name = "NAME")]
    probe: Option<String>,
    /// Take the direction of a method of [directions] in place of a probe's
    #[arg(long, value_name = "NAME", conflicts_with = "probe")]
    method: Option<String>,
    /// The class or column that the directions point to [default: the second of two classes]
    #[arg(long, value_name = "NAME")]
    towards: Option<String>,
    /// The layers to steer [default: all from layer_2 on, except a normalised last one]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    layers: Vec<String>,
    /// The pooling to take the layers of, if the extraction has several
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Take layer_N for the output of block N, counted from 0, and not for the Nth of `hidden_states`
    #[arg(long)]
    by_block: bool,
    /// Export a layer although it is normalised, or holds an encoder's features
    #[arg(long)]
    no_check: bool,
}

impl From<Export> for study::Export {
    fn from(arguments: Export) -> Self {
        let Export { folder, format, out, task, probe, method, towards, layers, pool, by_block, no_check } = arguments;
        let out = out.unwrap_or_else(|| folder.join("directions").with_extension(format));
        Self { folder, out, task, probe, method, towards, layers, pool, by_block, check: !no_check }
    }
}
