//! A module imports only those that src/lib.rs lists above it.

use std::fs::read_to_string;
use std::path::Path;

#[test]
fn imports_run_one_way() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = read_to_string(src.join("lib.rs")).unwrap();
    let order: Vec<_> = lib.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    let root = glob::Pattern::escape(src.to_str().unwrap());
    let (mut paths, mut wrong) = (0, Vec::new());
    for (at, module) in order.iter().enumerate() {
        let patterns = [format!("{root}/{module}.rs"), format!("{root}/{module}/**/*.rs")];
        for file in patterns.iter().flat_map(|pattern| glob::glob(pattern).unwrap()).map(Result::unwrap) {
            for (line, number) in read_to_string(&file).unwrap().lines().zip(1..) {
                // A comment may link to any module.
                let code = line.split_once("//").map_or(line, |(code, _)| code);
                for path in code.split("crate::").skip(1) {
                    paths += 1;
                    let first = path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                    if !order[..=at].contains(&first) {
                        wrong.push(format!("{}:{number}: {}", file.display(), line.trim()));
                    }
                }
            }
        }
    }
    assert!(paths > order.len(), "only {paths} paths were found");
    assert!(wrong.is_empty(), "these name no module above their own:\n{}", wrong.join("\n"));
}
