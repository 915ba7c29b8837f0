//! Finding NVRTC, which compiles kernels for CUDA, and the headers that they include.
//!
//! CubeCL loads the library by its name alone, which finds a copy that is loaded already, and takes the headers from
//! `CUDA_PATH`. So a copy in one of Python's packages is loaded here by its path, and the variable is set.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;

use crate::DeviceError;

/// The names that CubeCL can load.
const LIBRARY_NAMES: &[&str] =
    if cfg!(windows) { &["nvrtc64_130_0.dll"] } else { &["libnvrtc.so.13", "libnvrtc.so.12"] };
/// Where a toolkit, a conda environment or one of NVIDIA's packages keeps its libraries.
const LIBRARY_FOLDERS: [&str; 6] = ["lib64", "lib", "lib/x86_64-linux-gnu", "bin/x64", "bin/x86_64", "bin"];
/// The parts of a toolkit that PyTorch, Triton and the `cuda` extra install among Python's packages.
const PACKAGES: [&str; 5] =
    ["nvidia/cu13", "nvidia/cuda_nvrtc", "nvidia/cuda_runtime", "torch", "triton/backends/nvidia"];
/// A folder with these has all that the kernels include. PyTorch's own copy lacks the last.
const HEADERS: [&str; 3] = ["include/cuda_fp16.h", "include/mma.h", "include/crt/mma.h"];
/// The packages that have them.
const HEADER_PACKAGES: &str = "nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl";

static PYTHON_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// A release of CUDA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    pub major: i32,
    pub minor: i32,
}

impl std::fmt::Display for Version {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}

/// Names the folders that hold Python's packages, among which NVRTC is then searched for.
pub fn search_for_cuda_in(python_path: Vec<PathBuf>) {
    // An interpreter imports the package once, so a second call has nothing new.
    let _ = PYTHON_PATH.set(python_path);
}

/// Readies a compiler whose code a driver of this version accepts. The error says what to install.
pub(super) fn load(driver: Version) -> Result<(), DeviceError> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let find_both = || {
        let toolkits = toolkits();
        let with_library = load_library(&toolkits, driver)?;
        name_headers(with_library.into_iter().chain(&toolkits))
    };
    OUTCOME.get_or_init(find_both).clone().map_err(DeviceError::Unavailable)
}

/// The folders that may hold a toolkit or a part of one. The user's own choice comes first.
fn toolkits() -> Vec<PathBuf> {
    let variable = |name: &str| env::var_os(name).map(PathBuf::from);
    let environments: Vec<PathBuf> = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).collect();
    let mut python_path = PYTHON_PATH.get().cloned().unwrap_or_default();
    for environment in &environments {
        let versions = environment.join("lib").read_dir().into_iter().flatten().flatten();
        python_path.extend(versions.map(|version| version.path().join("site-packages")));
        python_path.push(environment.join("Lib/site-packages"));
    }

    let mut toolkits: Vec<PathBuf> = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(variable).collect();
    toolkits.extend(python_path.iter().flat_map(|folder| PACKAGES.map(|package| folder.join(package))));
    let target = format!("targets/{}-linux", env::consts::ARCH);
    toolkits
        .extend(environments.iter().flat_map(|environment| [environment.join(&target), environment.join("Library")]));
    toolkits.extend(["/usr/local/cuda", "/opt/cuda", "/usr"].map(PathBuf::from));
    toolkits.retain(|toolkit| toolkit.is_dir());
    toolkits
}

/// Loads the first copy that suits the driver, and returns its toolkit. A copy on the system's own path has none.
fn load_library(toolkits: &[PathBuf], driver: Version) -> Result<Option<&PathBuf>, String> {
    let mut too_new = None;
    let mut with_library = None;
    for (toolkit, file) in toolkits.iter().flat_map(|toolkit| libraries_in(toolkit).map(move |file| (toolkit, file))) {
        match open_library(&file) {
            Ok((_, version)) if version > driver => too_new = too_new.or(Some(version)),
            Ok((library, _)) => {
                keep_loaded(library, &file);
                with_library = Some(toolkit);
                break;
            }
            Err(_) => {}
        }
    }
    // What counts is the copy that CubeCL gets, which is another if the process had one loaded already.
    let by_name =
        cudarc::get_lib_name_candidates("nvrtc").into_iter().find_map(|name| open_library(Path::new(&name)).ok());
    let refusal = |version| format!("NVIDIA's driver is for CUDA {driver}, and refuses the code of NVRTC {version}");
    match (by_name.map(|(_, version)| version), too_new) {
        (Some(version), _) if version <= driver => Ok(with_library),
        (Some(version), _) => Err(format!(
            "{}, which PyTorch has loaded or the system's path leads to; update the driver, or install a PyTorch or a \
             toolkit for CUDA {driver} or earlier",
            refusal(version)
        )),
        (None, Some(version)) => Err(format!("{}; update the driver, or {}", refusal(version), how_to_install(driver))),
        (None, None) => Err(format!("NVRTC, which compiles for CUDA, was not found; {}", how_to_install(driver))),
    }
}

/// On Linux the package of CUDA 12 is named, since it can lie beside the one that PyTorch requires.
fn how_to_install(driver: Version) -> String {
    let compiler = match cfg!(windows) {
        true => format!("nvidia-cuda-nvrtc=={}.*", driver.max(Version { major: 13, minor: 0 })),
        false => format!("nvidia-cuda-nvrtc-cu12=={}.*", driver.min(Version { major: 12, minor: 9 })),
    };
    format!("run pip install \"{compiler}\" {HEADER_PACKAGES}, or set CUDA_PATH to a toolkit of {driver} or earlier")
}

fn libraries_in(toolkit: &Path) -> impl Iterator<Item = PathBuf> {
    let files =
        LIBRARY_FOLDERS.iter().flat_map(|folder| LIBRARY_NAMES.iter().map(|name| toolkit.join(*folder).join(name)));
    files.filter(|file| file.is_file())
}

fn open_library(file: &Path) -> Result<(Library, Version), libloading::Error> {
    let mut version = Version::default();
    // SAFETY: the file has NVRTC's name, whose call has this signature and only writes the two numbers.
    unsafe {
        let library = Library::new(file)?;
        library.get::<unsafe extern "C" fn(&mut i32, &mut i32) -> i32>("nvrtcVersion")?(
            &mut version.major,
            &mut version.minor,
        );
        Ok((library, version))
    }
}

/// NVRTC loads a second library by its name, so the one that lies beside it is loaded too.
fn keep_loaded(library: Library, file: &Path) {
    std::mem::forget(library);
    let neighbours = file.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    for neighbour in neighbours.filter(|neighbour| neighbour.file_name().to_string_lossy().contains("nvrtc-builtins")) {
        // SAFETY: this is NVRTC's own library. A file that is not one is refused by the system.
        std::mem::forget(unsafe { Library::new(neighbour.path()) });
    }
}

/// Sets `CUDA_PATH` to the first of `toolkits` that has the headers.
fn name_headers<'a>(mut toolkits: impl Iterator<Item = &'a PathBuf>) -> Result<(), String> {
    let missing =
        || format!("CUDA's headers were not found; run pip install {HEADER_PACKAGES}, or set CUDA_PATH to a toolkit");
    // CubeCL passes the path on as text.
    let is_whole =
        |toolkit: &&PathBuf| toolkit.to_str().is_some() && HEADERS.iter().all(|name| toolkit.join(name).is_file());
    let toolkit = toolkits.find(is_whole).ok_or_else(missing)?;
    if env::var_os("CUDA_PATH").is_none_or(|named| named != *toolkit) {
        // SAFETY: Rust's own readers of the environment take a lock. A thread that reads it through C could race with
        // this one write, as it could with any from Python's `os.environ`, and CubeCL can be told in no other way.
        unsafe { env::set_var("CUDA_PATH", toolkit) };
    }
    Ok(())
}
