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

/// What the compiled code must suit.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub driver: Version,
    /// The card's compute capability, such as 80.
    pub architecture: i32,
}

/// Names the folders that hold Python's packages, among which NVRTC is then searched for.
pub fn search_for_cuda_in(python_path: Vec<PathBuf>) {
    // An interpreter imports the package once, so a second call has nothing new.
    let _ = PYTHON_PATH.set(python_path);
}

/// Readies a compiler for the first card that opens, since a process has only one. The error says what to install.
pub(super) fn load(target: Target) -> Result<(), DeviceError> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let find_both = || {
        let toolkits = toolkits();
        let with_library = load_library(&toolkits, target)?;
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

/// Loads the first copy that suits the target, and returns its toolkit. A copy on the system's own path has none.
fn load_library(toolkits: &[PathBuf], target: Target) -> Result<Option<&PathBuf>, String> {
    let mut first_objection = None;
    let mut with_library = None;
    for (toolkit, file) in toolkits.iter().flat_map(|toolkit| libraries_in(toolkit).map(move |file| (toolkit, file))) {
        let Ok(compiler) = Compiler::open(&file) else { continue };
        match compiler.objection(target) {
            Some(objection) => first_objection = first_objection.or(Some(objection)),
            None => {
                keep_loaded(compiler.library, &file);
                with_library = Some(toolkit);
                break;
            }
        }
    }
    // What counts is the copy that CubeCL gets, which is another if one was loaded already or is on the system's path.
    let names = cudarc::get_lib_name_candidates("nvrtc");
    let Some(compiler) = names.iter().find_map(|name| Compiler::open(Path::new(name)).ok()) else {
        let cause = first_objection.unwrap_or("NVRTC, which compiles for CUDA, was not found".into());
        return Err(format!("{cause}; {}", how_to_install(target.driver)));
    };
    match compiler.objection(target) {
        None => Ok(with_library),
        Some(objection) => Err(format!(
            "{objection}, and that copy comes before any other, since PyTorch has loaded it or it is on the library \
             path; run the study with the command, or take it off LD_LIBRARY_PATH, and if there is no other copy, {}",
            how_to_install(target.driver)
        )),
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

/// A copy of NVRTC, which is unloaded when this is dropped.
struct Compiler {
    library: Library,
    version: Version,
    /// The compute capabilities that it compiles for, such as 80.
    architectures: Vec<i32>,
}

impl Compiler {
    fn open(file: &Path) -> Result<Self, libloading::Error> {
        type Writes = unsafe extern "C" fn(*mut i32) -> i32;
        type WritesTwo = unsafe extern "C" fn(*mut i32, *mut i32) -> i32;
        let mut version = Version::default();
        let mut count = 0;
        // SAFETY: the file has NVRTC's name, whose calls have these signatures and write only so many numbers.
        unsafe {
            let library = Library::new(file)?;
            library.get::<WritesTwo>("nvrtcVersion")?(&mut version.major, &mut version.minor);
            library.get::<Writes>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            library.get::<Writes>("nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            Ok(Self { library, version, architectures })
        }
    }

    fn objection(&self, Target { driver, architecture }: Target) -> Option<String> {
        let version = self.version;
        if version > driver {
            Some(format!("NVIDIA's driver is for CUDA {driver}, and refuses the code of NVRTC {version}"))
        } else if version.major < 12 {
            Some(format!("NVRTC {version} is too old for the kernels"))
        } else if !self.architectures.contains(&architecture) {
            Some(format!("NVRTC {version} does not compile for this card's sm_{architecture}"))
        } else {
            None
        }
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
