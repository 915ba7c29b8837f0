//! `burnprobe devices`

use kernels::{Device, DeviceDescription, describe_devices};
use study::Size;

use crate::terminal::{columns, printable};

/// The backend, its hardware, and why it was taken.
pub(crate) fn choice(devices: &[Device]) -> String {
    let names: Vec<&str> = devices.iter().map(|device| &*device.name).collect();
    format!("{} ({}): {}", devices[0].backend.name(), names.join("; "), devices[0].reason)
}

pub(crate) fn describe(as_json: bool) -> String {
    let descriptions = describe_devices();
    if as_json {
        return format!("{:#}", serde_json::json!(descriptions));
    }
    let header = ["--backend", "--device", "kind", "name", "memory", "shaders", "matrix units"];
    let mut lines = vec![columns(&header, descriptions.iter().map(cells)), String::new()];
    for DeviceDescription { backend, device, notes, .. } in &descriptions {
        let number = device.map(|number| format!(" {number}")).unwrap_or_default();
        lines.extend(notes.iter().map(|note| printable(&format!("{backend}{number}: {note}"))));
    }
    lines.push(printable(&format!("auto picks {}", choice(&[Device::best()]))));
    lines.join("\n")
}

fn cells(description: &DeviceDescription) -> Vec<String> {
    let kind = match description.backend {
        _ if description.software => "software",
        "cuda" | "wgpu" => "GPU",
        _ => "CPU",
    };
    let memory = match (description.free_memory, description.memory) {
        (Some(free), Some(total)) => format!("{} free of {}", Size(free), Size(total)),
        (Some(free), None) => format!("{} free", Size(free)),
        (None, total) => total.map(|total| Size(total).to_string()).unwrap_or_default(),
    };
    vec![
        description.backend.into(),
        description.device.map(|number| number.to_string()).unwrap_or_default(),
        kind.into(),
        description.name.clone(),
        memory,
        description.shaders.unwrap_or_default().into(),
        description.matrix_shape.map(|shape| shape.map(|size| size.to_string()).join("x")).unwrap_or_default(),
    ]
}
