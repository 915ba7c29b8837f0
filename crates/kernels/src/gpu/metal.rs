//! Tests that no kernel has a lambda in its Metal source.
//!
//! Lambdas need Metal 3.2, and wgpu compiles with the version that the host program was built for. Under conda's Python
//! that is Metal 2. Each file with kernels lists them in [`test_metal_source`], and a test here finds any that is missing.

use std::any::{Any, type_name};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use cubecl::Compiler;
use cubecl::ir::FloatKind;
use cubecl::ir::features::MmaConfig;
use cubecl::prelude::*;
use cubecl_cpp::MslCompiler;

use super::functions::Quad;
use super::{Encoding, MatrixUnits};

/// Makes a test of the kernels that `#[cube(launch)]` has generated in the calling module.
macro_rules! test_metal_source {
    ($($module:ident::$kernel:ident),+ $(,)?) => {
        #[test]
        fn the_metal_source_has_no_lambda() {
            $(for source in $crate::gpu::metal::sources($module::$kernel::new) {
                assert!(!$crate::gpu::metal::has_lambda(&source), "{} has one:\n{source}", stringify!($module));
            })+
        }
    };
}
pub(crate) use test_metal_source;

/// A kernel's `new`, whose arguments are all known when it is compiled.
pub(crate) trait Constructor<Arguments> {
    /// Takes each argument from `values`, by its type.
    fn construct(&self, values: &[&dyn Any]) -> Box<dyn CubeKernel>;
}

macro_rules! constructors {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<New, Kernel: CubeKernel, $first: Any + Clone, $($rest: Any + Clone),*> Constructor<($first, $($rest),*)> for New
        where
            New: Fn($first, $($rest),*) -> Kernel,
        {
            fn construct(&self, values: &[&dyn Any]) -> Box<dyn CubeKernel> {
                Box::new(self(argument::<$first>(values), $(argument::<$rest>(values)),*))
            }
        }
        constructors!($($rest)*);
    };
}
constructors!(A B C D E F G H I J K L M N O P);

fn argument<T: Any + Clone>(values: &[&dyn Any]) -> T {
    values.iter().find_map(|value| value.downcast_ref::<T>()).cloned().unwrap_or_else(|| {
        // Scalars, and structs of them, are given only at the launch and so take no bytes here.
        assert_eq!(size_of::<T>(), 0, "`sources` must give the values of {}", type_name::<T>());
        // SAFETY: the type has no bytes, and a launch makes values of it.
        unsafe { std::mem::zeroed() }
    })
}

/// The Metal source of each variant of a kernel, with Apple's matrix units.
pub(crate) fn sources<Arguments>(new: impl Constructor<Arguments>) -> Vec<String> {
    let Some(gpu) = crate::test_devices::gpu().and_then(|device| device.gpu()) else { return Vec::new() };
    let [half, single] = [FloatKind::F16, FloatKind::F32].map(ElemType::Float);
    let mut properties = gpu.client().properties().clone();
    properties.features.matmul.cmma =
        [MmaConfig { a_type: half, b_type: half, cd_type: single, m: 8, n: 8, k: 8 }].into();
    properties.hardware.plane_size_min = 32;
    properties.hardware.plane_size_max = 32;
    let units = MatrixUnits::of(&properties).unwrap();
    let properties = Arc::new(properties);
    let target = gpu.client().target_properties_shared();
    let settings = KernelSettings::new(CubeDim::new_1d(128).into(), ExecutionMode::Checked, AddressType::U32);
    let buffer = BufferCompilationArg { inplace: None };

    let mut seen = HashSet::new();
    [(false, Encoding::F16), (true, Encoding::BF16), (true, Encoding::F32)]
        .iter()
        .map(|(flag, encoding)| new.construct(&[&settings, &properties, &target, &buffer, &units, flag, encoding]))
        .filter(|kernel| seen.insert(kernel.id()))
        .map(|kernel| MslCompiler::default().compile(kernel.define(), &Default::default()).unwrap().to_string())
        .collect()
}

/// Whether the source has a list of captures.
pub(crate) fn has_lambda(source: &str) -> bool {
    ["[&", "[=", "[](", "[]{"]
        .iter()
        .any(|captures| source.replace(' ', "").replace("operator[]", "").contains(captures))
}

#[cube(launch)]
fn inserting(values: &mut [Quad]) {
    let mut first = values[0];
    first.insert(1usize, 2.0f32);
    values[0] = first;
}

#[cube(launch)]
fn looping(values: &mut [f32]) {
    while values[0] < 9.0 {
        values[0] += 1.0;
    }
}

#[test]
fn the_lambdas_of_insert_and_while_are_found() {
    for source in [sources(inserting::Inserting::new), sources(looping::Looping::new)].concat() {
        assert!(has_lambda(&source), "{source}");
    }
}

/// The names of the kernels in `path`, or below it, and whether their file lists them.
fn kernels_below(path: &Path) -> Vec<(String, bool)> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| kernels_below(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let listed =
        text.split_once("test_metal_source!(").and_then(|(_, rest)| rest.split_once(')')).unwrap_or_default().0;
    let listed: Vec<&str> = listed.split(',').filter_map(|kernel| kernel.trim().split("::").next()).collect();
    let items = text.split("cube(").skip(1).filter(|item| item.lines().next().unwrap().contains("launch"));
    let names = items.filter_map(|item| item.split_once("fn ")?.1.split(['(', '<']).next());
    names.filter(|_| !path.ends_with("gpu/metal.rs")).map(|name| (name.to_string(), listed.contains(&name))).collect()
}

#[test]
fn every_kernel_is_listed_in_its_file() {
    let kernels = kernels_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(kernels.len() > 30, "{kernels:?}");
    for (name, is_listed) in kernels {
        assert!(is_listed, "add `{name}` to the `test_metal_source!` of its file");
    }
}
