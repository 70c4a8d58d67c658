//! `gnn report`

use std::process::Command;

use serde_json::Value;

use crate::harness::{Outcome, Project};
use crate::planted::{number, planted};

/// What stands in the card with this heading.
#[track_caller]
fn card<'a>(page: &'a str, heading: &str) -> &'a str {
    let (_, rest) =
        page.split_once(&format!("<h2>{heading}</h2>")).unwrap_or_else(|| panic!("no card `{heading}`"));
    rest.split_once("</section>").unwrap().0
}

/// The text between the tags.
fn texts(markup: &str) -> Vec<&str> {
    markup
        .split('<')
        .filter_map(|part| Some(part.split_once('>')?.1))
        .filter(|text| !text.is_empty())
        .collect()
}

fn report(project: &Project, run: &str) -> String {
    assert_eq!(project.gnn(&format!("report {run}")).ok().stdout, format!("{run}/report.html\n"));
    project.text(&format!("{run}/report.html"))
}

#[test]
fn every_task_gets_its_results_curves_breakdowns_and_map() {
    for (kind, objective, parts, colours) in [
        ("link", "", &["By node degree", "By ranked end"][..], "degree"),
        ("node", "classify", &["By node degree", "By class", "Confusion matrix"], "true class"),
        ("graph", "regress", &[], "amount"),
        ("edge", "multilabel", &["By node degree", "By class"], "true labels"),
    ] {
        let project = planted(kind, objective);
        let (summary, page) = (project.fit("run", ""), report(&project, "run"));
        let (metric, results) = (summary["metric"].as_str().unwrap(), texts(card(&page, "Test results")));
        let beside = |name: &str| results[results.iter().position(|text| *text == name).unwrap() + 1];
        assert_eq!(beside("model"), format!("{:.4}", number(&summary["test"], &format!("/{metric}"))));
        for (name, metrics) in summary["baselines"].as_object().unwrap() {
            let expected = format!("{:.4}", metrics[metric].as_f64().unwrap());
            assert_eq!(beside(&format!("baseline: {}", name.replace('_', " "))), expected);
        }
        for curve in ["Training loss", &format!("Validation {metric}")] {
            assert!(card(&page, curve).contains("<polyline"));
        }
        assert!(parts.iter().all(|part| card(&page, part).contains("<td")));
        let map = card(&page, "Map of the embeddings");
        assert!(map.matches("<circle").count() > 100 && texts(map).contains(&colours), "{map}");
        assert!(card(&page, "Config").contains("hidden = 16"));
        assert!(
            !["NaN", "http:", "https:", "url(", "<script", "<link"].iter().any(|text| page.contains(text))
        );

        project.gnn("report run --threads 1 --output pages/again.html").ok();
        assert!(project.text("pages/again.html") == page, "{kind}: the page is the same each time");
    }
}

#[test]
fn folds_are_pooled() {
    let project = planted("node", "classify");
    project.fit("run", "task.folds=3");
    let (page, labelled) = (
        report(&project, "run"),
        project.rows("nodes.csv").iter().filter(|row| !row["class"].is_empty()).count(),
    );
    let confused: usize =
        texts(card(&page, "Confusion matrix")).iter().filter_map(|text| text.parse::<usize>().ok()).sum();
    assert_eq!(confused, labelled, "each example is tested once");
    assert_eq!(card(&page, "Training loss").matches("<polyline").count(), 3);
    assert!(card(&page, "By fold").contains("standard deviation") && page.contains("in fold 1"));
}

#[test]
fn an_export_has_a_page_with_its_run_and_its_tables_gone() {
    for kind in ["link", "graph"] {
        let project = planted(kind, "classify");
        project.fit("run", "");
        let before = report(&project, "run");
        project.gnn("export run --out model").ok();
        std::fs::remove_dir_all(project.path("run")).unwrap();
        std::fs::remove_file(project.path(if kind == "link" { "nodes.csv" } else { "atoms.csv" })).unwrap();
        let page = report(&project, "model");
        assert_eq!(card(&page, "Test results"), card(&before, "Test results"));
        assert!(card(&page, "Map of the embeddings").contains("<circle") && page.contains("<polyline"));
    }
}

#[test]
fn a_page_without_a_map_says_why() {
    let project = planted("node", "classify");
    project.fit("run", "");
    let reason = || {
        let page = report(&project, "run");
        assert!(card(&page, "Training loss").contains("<polyline"));
        (texts(card(&page, "Map of the embeddings")).concat(), page.contains("Test results"))
    };
    project.edit("edges.csv", |_, cells| cells.swap(0, 1));
    assert!(matches!(reason(), (why, true) if why.contains("the data has changed")));
    std::fs::remove_file(project.path("nodes.csv")).unwrap();
    assert!(matches!(reason(), (why, true) if why.contains("nodes.csv")));
    // As a kill leaves it.
    std::fs::remove_file(project.path("run/summary.json")).unwrap();
    project.write("run/metrics.csv", project.text("run/metrics.csv") + "18,9,0.");
    assert!(matches!(reason(), (why, false) if why.contains("the run is unfinished")));
}

#[test]
fn a_comparison_shows_what_differs_and_whether_the_scores_are_comparable() {
    let project = planted("link", "");
    for (run, settings) in [("a", "train.lr=1e-7"), ("b", ""), ("c", "seed=1")] {
        project.fit(run, settings);
    }
    assert_eq!(project.result("report a b")["report"], "runs/comparison.html");
    let page = project.text("runs/comparison.html");
    let differing = texts(card(&page, "Settings that differ").split_once("<details>").unwrap().0);
    assert_eq!(differing, ["setting", "a", "b", "train.lr", "0.0000001", "0.02"]);
    let results = card(&page, "Validation results");
    assert_eq!(texts(results.split_once("class=\"lead\"").unwrap().1)[0], "b");
    assert_eq!(
        texts(card(&page, "Test results")).iter().filter(|text| **text == "baseline: popularity").count(),
        1
    );
    assert!(!page.contains("class=\"notice\""));

    project.gnn("report b c").ok();
    let page = project.text("runs/comparison.html");
    assert!(page.contains("the seed of the split") && !page.contains("class=\"lead\""));
}

/// Runs in the page, and replaces it with what the browser made of it.
const PROBE: &str = "<script>
    const all = [...document.querySelectorAll('*')].filter(element => element != document.currentScript);
    const found = {
        ran: window.ran === 1,
        names: [...new Set(all.flatMap(element => [element.localName, ...element.getAttributeNames()]))],
        texts: [...new Set([...document.querySelectorAll('bdi, title')].map(element => element.textContent))],
        dots: [...document.querySelectorAll('.map circle')].filter(dot => dot.getBoundingClientRect().width > 2).length,
        overflows: document.documentElement.scrollWidth > innerWidth,
    };
    document.documentElement.textContent = '@' + [...JSON.stringify(found)].map(c => c.codePointAt(0)) + '@';
</script>";

fn in_chromium(project: &Project, browser: &str, page: &str) -> Value {
    // The policy goes, so that the escaping is tested alone and the probe may run.
    project.write("probed.html", page.replace("Content-Security-Policy", "none") + PROBE);
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --window-size=1200,900 --dump-dom";
    let mut command = Command::new(browser);
    command
        .args(flags.split_whitespace())
        .arg(format!("--user-data-dir={}", project.path("profile").display()));
    // Chromium's sandbox does not start as root.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&project.path("probed.html").metadata().unwrap()) == 0 {
        command.arg("--no-sandbox");
    }
    let dom = Outcome::of(command.arg(project.path("probed.html"))).ok().stdout;
    let codes = dom.split('@').nth(1).unwrap().split(',');
    let json: String = codes.map(|code| char::from_u32(code.parse().unwrap()).unwrap()).collect();
    serde_json::from_str(&json).unwrap()
}

#[test]
fn hostile_names_stay_text_in_chromium() {
    let starts =
        |name: &&str| Command::new(name).arg("--version").output().is_ok_and(|out| out.status.success());
    let Some(browser) = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(starts) else {
        assert!(std::env::var_os("CI").is_none(), "CI needs Chromium on PATH");
        // Past the harness, which keeps what a passing test prints.
        std::io::Write::write_all(&mut std::io::stderr(), b"skipped: there is no Chromium on PATH\n")
            .unwrap();
        return;
    };
    let (id, relation) = ("</title></svg><script>ran=1</script>", "</style></pre><iframe>&amp;");
    let labels = ["\"><img onerror=ran=1 src=''>", "' onclick='ran=1", "\u{1b}[2J\u{202e}<!--"];
    let mut edges = csv::Writer::from_writer(Vec::new());
    edges.write_record(["src", "kind", "dst", "label"]).unwrap();
    for edge in 0..300 {
        let (src, dst) = (format!("{id}{}", edge % 40), format!("{id}{}", 40 + edge / 7));
        edges.write_record([&src, [relation, "plain"][edge % 2], &dst, labels[edge % 3]]).unwrap();
    }
    let (project, run) = (Project::new(), "<marquee>");
    project.write("edges.csv", edges.into_inner().unwrap()).write(
        "job.toml",
        format!(
            "nodes.'{relation}' = {{}}\nedges.all = {{ file = 'edges.csv', relation = 'kind' }}\n\
             task = {{ kind = 'edge', label = 'label' }}\ntrain.epochs = 2"
        ),
    );
    project.fit(run, "");
    project.fit("other", "train.lr=0.1");
    project.gnn(&format!("report {run} other --output both.html")).ok();

    // One page after the other, as a browser takes longer to start than to read both.
    let found = in_chromium(&project, browser, &(report(&project, run) + &project.text("both.html")));
    let listed = |key: &str| {
        found[key].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!([&found["ran"], &found["overflows"]], [false, false]);
    assert_eq!(found["dots"], 200);
    for name in ["script", "img", "iframe", "marquee", "onerror", "onclick", "src"] {
        assert!(!listed("names").contains(&name), "{name}");
    }
    for text in [run, relation, labels[0], labels[1], r"\u{1b}[2J\u{202e}<!--", "2 runs compared"] {
        assert!(listed("texts").contains(&text), "{text}");
    }
    assert!(listed("texts").iter().any(|text| text.starts_with(id) && text.contains(" → ")));
}
