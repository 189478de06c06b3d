pub const ENTRY: Option<super::extractor::Entry> = None;
