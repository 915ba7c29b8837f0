//! `CUDA_VISIBLE_DEVICES`, which schedulers use to hand out cards and which Vulkan ignores.

const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

/// The places of the cards that it names, among those with these `uuids`, which are in the order of the bus.
pub(super) fn cards(uuids: &[&str]) -> Vec<usize> {
    match std::env::var(VARIABLE) {
        Ok(list) => named(&list, uuids),
        Err(_) => (0..uuids.len()).collect(),
    }
}

/// Whether the user has not hidden every card on purpose.
pub(super) fn wants_a_card() -> bool {
    !std::env::var(VARIABLE).is_ok_and(|list| list.trim().is_empty() || list.trim().starts_with('-'))
}

/// As in CUDA, an entry is a number or the start of a UUID, and the list ends at the first that names no new card.
fn named(list: &str, uuids: &[&str]) -> Vec<usize> {
    let mut cards = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let card = match entry.strip_prefix("GPU-") {
            Some(start) => uuids.iter().position(|uuid| uuid.starts_with(&start.replace('-', ""))),
            None => entry.parse().ok().filter(|&card| card < uuids.len()),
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
        let uuids = ["aa11", "bb22", ""];
        let lists = ["2,0", "GPU-bb-2, 0", "", "-1", "0,7,1", "1,1,0", "MIG-aa11"];
        let expected: [&[usize]; 7] = [&[2, 0], &[1, 0], &[], &[], &[0], &[1], &[]];
        assert_eq!(lists.map(|list| super::named(list, &uuids)), expected);
    }
}
