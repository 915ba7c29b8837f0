//! `CUDA_VISIBLE_DEVICES`, which schedulers use to hand out cards and which Vulkan ignores.

const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

/// Places among the cards at `addresses`, which are in the order of the bus.
pub(super) fn cards(addresses: &[&str]) -> Vec<usize> {
    let Ok(list) = std::env::var(VARIABLE) else { return (0..addresses.len()).collect() };
    let describe = |address| std::fs::read_to_string(format!("/proc/driver/nvidia/gpus/{address}/information"));
    named(&list, &addresses.iter().map(|address| describe(address).unwrap_or_default()).collect::<Vec<_>>())
}

/// Whether the user has not hidden every card on purpose.
pub(super) fn wants_a_card() -> bool {
    !std::env::var(VARIABLE).is_ok_and(|list| list.trim().is_empty() || list.trim().starts_with('-'))
}

/// As in CUDA, an entry is a number or the start of a UUID, and the list ends at the first that names no new card.
fn named(list: &str, descriptions: &[String]) -> Vec<usize> {
    let mut cards = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let card = match entry.starts_with("GPU-") {
            true => descriptions.iter().position(|description| description.contains(entry)),
            false => entry.parse().ok().filter(|&card| card < descriptions.len()),
        };
        match card {
            Some(card) if !cards.contains(&card) => cards.push(card),
            _ => break,
        }
    }
    cards
}

#[cfg(test)]
mod tests {
    #[test]
    fn cards_are_named_by_number_or_uuid_until_an_entry_is_invalid() {
        let descriptions = ["GPU UUID: GPU-aa11", "GPU UUID: GPU-bb22", ""].map(String::from);
        let lists = ["2,0", "GPU-bb, 0", "", "-1", "0,7,1", "1,1,0", "MIG-aa11"];
        let expected: [&[usize]; 7] = [&[2, 0], &[1, 0], &[], &[], &[0], &[1], &[]];
        assert_eq!(lists.map(|list| super::named(list, &descriptions)), expected);
    }
}
