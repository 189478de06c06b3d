//! Which layer a node is in, as far as names tell.

use std::sync::LazyLock;

use regex::Regex;

use super::probe::Next;

/// Follows the nodes of a graph in order.
#[derive(Default)]
pub struct Layers {
    /// That of the last node whose names told.
    last: Option<u32>,
}

pub fn layer_in(name: &str) -> Option<u32> {
    static LAYER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(?:\w+\.)?blk\.(\d+)\.|cache_\w+_l(\d+)|\S*-(\d+)(?: |$))")
            .expect("it is valid")
    });
    LAYER.captures(name)?.iter().skip(1).flatten().next()?.as_str().parse().ok()
}

/// llama.cpp numbers the names in a layer, and ggml makes up one where it gave none.
pub fn is_made_up(name: &str) -> bool {
    name.starts_with("node_") || name.starts_with(' ')
}

impl Layers {
    pub fn of(&mut self, next: &Next) -> Option<u32> {
        let name = &next.result.tensor.name;
        self.last = match layer_in(name) {
            None if is_made_up(name) => {
                let sources = next.sources.iter().flatten().flat_map(|it| [it, it.home()]);
                sources.filter_map(|it| layer_in(&it.tensor.name)).chain(self.last).max()
            }
            own => own,
        };
        self.last
    }
}
