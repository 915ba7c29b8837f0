//! The memory that this machine offers.

use std::path::Path;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// A run takes this share of a GPU's free memory, and of all that the machine or its cgroup has. What is free on the host
/// just now would make a run depend on its day.
pub(crate) const DEFAULT_SHARE: f64 = 0.6;

/// The budget of a run that states none.
pub(crate) fn default_total() -> usize {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    let limits = [Some(system.total_memory()), process_cgroup_limit()].into_iter().flatten().filter(|&bytes| bytes > 0);
    (DEFAULT_SHARE * limits.min().unwrap_or(4 << 30) as f64) as usize
}

/// The lowest limit on this process's cgroup or any above it, which is where Slurm and containers put theirs.
fn process_cgroup_limit() -> Option<u64> {
    cgroup_limit(Path::new("/sys/fs/cgroup"), &std::fs::read_to_string("/proc/self/cgroup").ok()?)
}

fn cgroup_limit(root: &Path, memberships: &str) -> Option<u64> {
    let files = memberships.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((root.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((root.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = files.flat_map(|(base, group, name)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| base.join(group).join(name))
    });
    files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn the_lowest_limit_above_the_own_cgroup_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "4096\n"),
            ("other/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "512"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), text).unwrap();
        }
        let found = ["0::/job/step", "3:cpu:/other\n2:memory:/docker/1", "0::/"]
            .map(|membership| super::cgroup_limit(root.path(), membership));
        assert_eq!(found, [Some(4096), Some(512), None]);
    }
}
