//! Tables as people save them give what the clean ones do, or a message that says why not.

use std::io::Write;
use std::sync::Arc;

use gnn::config::Config;
use gnn::data::{self, Dataset, Labels};
use insta::assert_snapshot;
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, FloatType, Int64Type};
use parquet::file::writer::SerializedFileWriter;

use crate::harness::Project;

const CONFIG: &str = r#"
[nodes.person]
file = "people.csv"
features = { net_worth = "number", town = "category", born = "date" }
[edges.knows]
file = "knows.csv"
[task]
kind = "node"
label = "label"
[train]
max_steps = 3
"#;

/// `NA` and `007` are ids, and the third row has no net worth.
fn people() -> Vec<Vec<String>> {
    let person = |i: usize| {
        let id = ["NA", "007", "7", "Zoë"].get(i).map_or(format!("p{i}"), |id| (*id).into());
        let worth = if i == 2 { String::new() } else { format!("{}.5", 1000 + 37 * i) };
        [id, worth, ["Köln", "São Paulo"][i % 2].into(), format!("1990-01-{:02}", i + 1), (i % 3).to_string()]
    };
    let header = ["id", "net_worth", "town", "born", "label"].map(String::from);
    [header].into_iter().chain((0..30).map(person)).map(Vec::from).collect()
}

fn joined(rows: &[Vec<String>], delimiter: &str, end: &str) -> String {
    rows.iter().map(|row| row.join(delimiter) + end).collect()
}

/// The clean table, with each cell of one column rewritten.
fn edited(column: usize, edit: impl Fn(&str) -> String) -> Vec<Vec<String>> {
    let mut rows = people();
    rows[1..].iter_mut().for_each(|row| row[column] = edit(&row[column]));
    rows
}

fn project() -> Project {
    let (project, rows) = (Project::new(), people());
    let knows: String = (1..30).map(|i| format!("{},{}\n", rows[i][0], rows[i + 1][0])).collect();
    project.write("gnn.toml", CONFIG).write("people.csv", joined(&rows, ",", "\n"));
    project.write("knows.csv", format!("src,dst\n{knows}"));
    project
}

pub fn load(project: &Project, overrides: &[&str]) -> gnn::error::Result<Dataset> {
    let overrides: Vec<_> = overrides.iter().map(|&set| set.into()).collect();
    data::load(&Config::load(&project.path("gnn.toml"), &overrides)?, None)
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_data() {
    let (project, rows) = (project(), people());
    let (clean, text) = (load(&project, &[]).unwrap(), joined(&rows, ",", "\n"));
    assert_eq!(clean.nodes[0].ids.iter().take(4).collect::<Vec<_>>(), ["NA", "007", "7", "Zoë"]);
    let each = |edit: &dyn Fn(usize, &Vec<String>) -> Vec<String>| -> Vec<_> {
        rows.iter().enumerate().map(|(at, row)| edit(at, row)).collect()
    };
    let quoted = each(&|_, row| row.iter().map(|cell| format!("\"{cell}\"")).collect());
    let index = |at: usize| at.checked_sub(1).map_or(String::new(), |row| row.to_string());
    let dates = |spell: fn(&str) -> String| joined(&edited(3, |date| spell(&date[8..])), ",", "\n");
    let variants = [
        ("semicolons and decimal commas", joined(&edited(1, |x| x.replace('.', ",")), ";", "\n")),
        (
            "grouped digits",
            joined(
                &edited(1, |x| x.replacen('.', ",", 1).replacen('1', "1.", usize::from(x.starts_with('1')))),
                ";",
                "\n",
            ),
        ),
        ("tabs and CRLF", joined(&rows, "\t", "\r\n")),
        ("bare CR, and none at the end", joined(&rows, ",", "\r").trim_end().into()),
        ("a BOM", format!("\u{feff}{text}")),
        ("spaces", joined(&quoted, " \t ", "\n")),
        ("padded quotes", joined(&quoted, " , ", "\n")),
        (
            "a title and comments",
            format!(
                "Staff list,,,,\n\n# made by hand, \"today\n{}",
                text.replace("\np9,", "\n# half way\n,,,,\n\np9,")
            ),
        ),
        ("Excel's sep line", format!("sep=|\n{}", joined(&rows, "|", "|\n"))),
        ("pandas' index", joined(&each(&|at, row| [vec![index(at)], row.clone()].concat()), ",", "\n")),
        (
            "quoted line breaks",
            joined(&each(&|_, row| [row.clone(), vec!["\"a\r\n\"\"b\"\",\n\"".into()]].concat()), ",", "\n"),
        ),
        ("other column names", text.replacen("id,net_worth,town", "ID, Net Worth ,TOWN", 1)),
        ("a repeated header", text.replace("\np9,", "\nid,net_worth,town,born,label\np9,")),
        ("n/a", text.replace("7,,", "7,n/a,")),
        ("classes as floats", joined(&edited(4, |class| format!("{class}.0")), ",", "\n")),
        ("day first", dates(|day| format!("{day}/01/1990"))),
        ("month first", dates(|day| format!("1/{day}/1990"))),
        ("month names", dates(|day| format!("{day} Jan 1990"))),
    ];
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let bytes =
        [("gzip", gzip(&text)), ("UTF-16LE", utf16(u16::to_le_bytes)), ("UTF-16BE", utf16(u16::to_be_bytes))];
    for (name, content) in variants.map(|(name, text)| (name, text.into_bytes())).into_iter().chain(bytes) {
        let data = load(project.write("people.csv", content), &[]).unwrap_or_else(|e| panic!("{name}: {e}"));
        assert_eq!((&data.fingerprints, &data.schema), (&clean.fingerprints, &clean.schema), "{name}");
    }
}

#[test]
fn an_old_code_page_needs_its_key_and_then_gives_the_same_weights() {
    let project = project();
    project.gnn("train gnn.toml --out clean").ok();
    project.write("people.csv", encoding_rs::WINDOWS_1252.encode(&joined(&people(), ";", "\r\n")).0);
    assert_snapshot!(project.gnn("check gnn.toml"), @r#"
    exit 2
    error: people.csv:2: this line is not UTF-8
    hint: name the file's code page with `encoding`, such as `encoding = "windows-1252"`
    "#);
    project.gnn("train gnn.toml --out old --set nodes.person.encoding=windows-1252").ok();
    assert_eq!(project.weights("clean"), project.weights("old"));
}

#[test]
fn bad_rows_are_named_with_their_line() {
    let text = joined(&people(), ",", "\r\n");
    let with = |from: &str, to: &str| {
        project().write("people.csv", text.replacen(from, to, 1)).gnn("check gnn.toml").to_string()
    };
    let edges = |rows: &str| project().write("knows.csv", rows).gnn("check gnn.toml").to_string();
    let set = |set: &str| project().gnn(&format!("check gnn.toml --set {set}")).to_string();
    let dates = joined(&edited(3, |_| "01/02/1990".into()), ",", "\n");
    let outcomes = [
        with("p5,1185.5,", "p5,"),
        with("p5,1185.5", "p5,\"1185.5"),
        with("p5,1185.5", "p5,12 kg"),
        with("p5,1185.5", "p5,inf"),
        with("p5,", "p4,"),
        with("net_worth", "networks"),
        with(&text, &format!("{text}Total,45035.5,,,\r\n")),
        with(&text, &dates),
        with(&text, &joined(&edited(1, |_| "1,250".into()), ";", "\n")),
        edges("src,dst\n7,007\n\n7,07\n"),
        edges("src,dst\n7,\n"),
        edges("7,007\n7,NA\n"),
        edges("src,dst\n"),
        set("nodes.person.features.Label=category"),
        set("nodes.person.features.town=categroy"),
        set("nodes.person.file=poeple.csv"),
        set("edges.knows.where=src>>1"),
    ];
    assert_snapshot!(outcomes.concat(), @r#"
    exit 2
    error: people.csv:7: this row has 4 cells, but the table has 5 columns
    hint: give every column a cell, even an empty one; if ',' does not part them, set `delimiter`
    exit 2
    error: people.csv:7: a cell opens with a quote that does not close at the cell's end
    hint: write a quote inside a quoted cell twice (""), or set `quotes = false` if this file does not quote its cells
    exit 2
    error: people.csv:7: column `net_worth`: "12 kg" is not a number
    hint: correct it, or if it stands for no value, set `missing = ["12 kg"]` for this table
    exit 2
    error: people.csv:7: column `net_worth`: "inf" is not a finite 32-bit number
    hint: correct it, or leave the cell empty
    exit 2
    error: people.csv:7: person "p4" is listed twice
    hint: keep one row per node
    exit 2
    error: people.csv:1: there is no column `net_worth`
    hint: did you mean `networks`?
    exit 2
    error: people.csv:32: this row adds up the others, and is no node
    hint: remove it
    exit 2
    error: people.csv:2: column `born`: "01/02/1990" is in a column that may have the day or the month first
    hint: set `date_format = "%d/%m/%Y"` or `date_format = "%m/%d/%Y"` for this table
    exit 2
    error: people.csv:2: column `net_worth`: "1,250" may mean 1250 or 1.25
    hint: set `decimal = ","` or `decimal = "."` for this table
    exit 2
    error: knows.csv:4: person "07" is not in people.csv
    hint: ids are text, and "007" is spelt differently; write it the same way in both tables
    exit 2
    error: knows.csv:2: this row's destination is empty
    hint: fill it in, or remove the row
    exit 2
    error: knows.csv:1: there is no column `src`
    hint: choose from `7`, `007` (name it with `src = "…"`, or give `columns` if the file has no header)
    exit 2
    error: gnn.toml:5: there are no edges
    hint: check that the files have rows, and that `where` keeps some
    exit 2
    error: people.csv:1: column `Label` is the task's label, so it cannot be a feature too
    hint: remove it from `features`
    exit 2
    error: --set nodes.person.features.town: `nodes.person.features.town` cannot be "categroy"
    hint: did you mean `category`?
    exit 2
    error: --set nodes.person.file: there is no file poeple.csv
    hint: did you mean `people.csv`?
    exit 2
    error: --set edges.knows.where: `edges.knows.where` cannot be read: `>1` is neither a number nor a date, so it has no order
    hint: write it as "rating >= 4 and kind == 'film'"
    "#);
}

#[test]
fn swapped_ends_are_pointed_out() {
    let project = Project::new();
    project
        .write("author.csv", "id\na1\n")
        .write("paper.csv", "id\np1\n")
        .write("writes.csv", "src,dst\np1,a1\n");
    project.write(
        "gnn.toml",
        "nodes = { author.file = 'author.csv', paper.file = 'paper.csv' }\n\
         edges.writes = { file = 'writes.csv', from = 'author', to = 'paper' }\ntask.kind = 'link'",
    );
    assert_snapshot!(project.gnn("check gnn.toml"), @r#"
    exit 2
    error: writes.csv:2: author "p1" is not in author.csv
    hint: it is a paper id; are `from` and `to` swapped in [edges.writes]?
    "#);
}

#[test]
fn many_blocks_give_the_same_numbers_and_lines_on_any_number_of_threads() {
    let id = |i: usize| format!("node \"{}\",\n{}", i % 7, i * i % 20_011);
    let cell = |i: usize| format!("\"{}\"", id(i).replace('"', "\"\""));
    let rows: String =
        (0..40_000).map(|i| format!("{},{},r{}\r\n", cell(i), cell(3 * i + 1), i % 3)).collect();
    let project = Project::new();
    project.write("gnn.toml", "edges.all = { file = 'e.csv', relation = 'kind' }\ntask.kind = 'link'");
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| load(&project, &[]))
    };

    project.write("e.csv", format!("src,dst,kind\r\n{rows}"));
    let (one, three) = (on(1).unwrap(), on(3).unwrap());
    assert_eq!(one.fingerprints, three.fingerprints);
    let expected: indexmap::IndexSet<_> = (0..40_000).flat_map(|i| [id(i), id(3 * i + 1)]).collect();
    assert!(one.nodes[0].ids.iter().eq(expected.iter().map(String::as_str)));
    let second = &one.relations[1];
    assert_eq!(
        (second.name.as_str(), one.nodes[0].ids.name(second.dst[9000])),
        ("r1", id(3 * 27_001 + 1).as_str())
    );

    project.write("e.csv", format!("src,dst,kind\r\n{rows}a,b\r\n{rows}c\r\n"));
    for threads in [1, 3] {
        assert!(on(threads).unwrap_err().place.unwrap().ends_with("e.csv:120002"));
    }
}

/// Two rows. The first has no vector, and the second no weight and no tags.
pub fn parquet(first: usize) -> Vec<u8> {
    let schema =
        "message m { required int64 id; optional double weight; required int64 seen (TIMESTAMP_MILLIS);
        optional group vector (LIST) { repeated group list { optional float element; } }
        optional group tags (LIST) { repeated group list { optional binary element (UTF8); } } }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    macro_rules! column {
        ($type:ty, $values:expr, $definitions:expr, $repetitions:expr) => {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<$type>().write_batch($values, $definitions, $repetitions).unwrap();
            column.close().unwrap();
        };
    }
    let first = first as i64;
    column!(Int64Type, &[first, first + 1], None, None);
    column!(DoubleType, &[first as f64 + 0.25], Some(&[1, 0]), None);
    column!(Int64Type, &[0, 86_400_000 * first], None, None);
    column!(FloatType, &[0.1, first as f32], Some(&[0, 3, 3]), Some(&[0, 0, 1]));
    column!(ByteArrayType, &["new york", "b"].map(ByteArray::from), Some(&[3, 3, 1]), Some(&[0, 1, 0]));
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[test]
fn parquet_parts_give_what_one_csv_file_does() {
    let project = Project::new();
    project
        .write("parts/part-10.parquet", parquet(4))
        .write("parts/part-9.parquet", parquet(2))
        .write("parts/_SUCCESS", "");
    project.write("e.csv", "src,dst\n2,5\n").write(
        "n.csv",
        "id,weight,seen,vector,tags\n2,2.25,1970-01-01,,new york|b\n3,,1970-01-03,\"[0.1, 2]\",\n\
         4,4.25,1970-01-01,,\"b|new york\"\n5,,1970-01-05,0.1 4,\n",
    );
    project.write(
        "gnn.toml",
        "edges.e.file = 'e.csv'\ntask.kind = 'link'\n[nodes.n]\nfile = 'n.csv'\n\
         features = { weight = 'number', seen = 'date', vector = 'vector', tags = { kind = 'tokens', separator = '|' } }",
    );
    let csv = load(&project, &[]).unwrap();
    assert_eq!(csv.nodes[0].features.dense.as_ref().unwrap().row(3)[3..], [0.1, 4.0]);
    assert_eq!(csv.schema.nodes["n"].sparse_columns(), ["tags=b", "tags=new york"]);
    for file in ["nodes.n.file='parts/*.parquet'", "nodes.n.file='parts'"] {
        assert_eq!(load(&project, &[file]).unwrap().fingerprints, csv.fingerprints, "{file}");
    }
    project.write("parts/part-9.parquet", &parquet(2)[..200]);
    assert!(
        load(&project, &["nodes.n.file='parts'"]).unwrap_err().cause.starts_with("cannot read it as Parquet")
    );
}

pub fn npy(descr: &str, by_column: bool, shape: [usize; 2], values: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let order = if by_column { "True" } else { "False" };
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({}, {}), }}", shape[0], shape[1]);
    b"\x93NUMPY\x01\x00\x76\x00"
        .iter()
        .copied()
        .chain(format!("{header:117}\n").bytes())
        .chain(values)
        .collect()
}

#[test]
fn matrices_of_any_width_and_order_agree() {
    let (project, set) = (project(), ["nodes.person.matrix='x.npy'"]);
    let rows = || (0..60u8).map(f32::from);
    let columns = || (0..60u8).map(|at| f32::from(at % 30 * 2 + at / 30));
    let plain =
        load(project.write("x.npy", npy("<f4", false, [30, 2], rows().flat_map(f32::to_le_bytes))), &set)
            .unwrap();
    let matrix = plain.nodes[0].features.dense.as_ref().unwrap();
    assert!(matrix.is_mapped() && matrix.row(29) == [58.0, 59.0]);
    let expected = plain.fingerprints.clone();
    drop(plain);
    for file in [
        npy("<f2", false, [30, 2], rows().flat_map(|x| half::f16::from_f32(x).to_le_bytes())),
        npy(">f8", false, [30, 2], rows().flat_map(|x| f64::from(x).to_be_bytes())),
        npy("<f4", true, [30, 2], columns().flat_map(f32::to_le_bytes)),
    ] {
        assert_eq!(load(project.write("x.npy", file), &set).unwrap().fingerprints, expected);
    }
    let cause = |file| load(project.write("x.npy", file), &set).unwrap_err().cause;
    let holed = rows().map(|x| if x == 7.0 { f32::NAN } else { x }).flat_map(f32::to_le_bytes);
    assert_eq!(cause(npy("<f4", false, [30, 2], holed)), "the value at [3, 1] is NaN as a 32-bit float");
    assert_eq!(cause(npy("<f4", false, [30, 2], [0; 100])), "it ends before its 30 × 2 values do");
    assert!(cause(npy("|u1", false, [29, 1], [0; 29])).starts_with("it has 29 rows, but"));
}

/// Each row's sparse features, by name.
fn bags(data: &Dataset) -> Vec<String> {
    let (names, sparse) =
        (data.schema.nodes[0].sparse_columns(), data.nodes[0].features.sparse.as_ref().unwrap());
    let entry = |at: u32| {
        format!("{} {:.3}", names[sparse.columns[at as usize] as usize], sparse.values[at as usize])
    };
    sparse
        .offsets
        .windows(2)
        .map(|ends| (ends[0]..ends[1]).map(entry).collect::<Vec<_>>().join(", "))
        .collect()
}

#[test]
fn a_stored_schema_encodes_new_tables_as_it_did_the_old() {
    let project = Project::new();
    project.write(
        "gnn.toml",
        "edges.e = { file = 'e.csv', relation = 'r' }\ntask = { kind = 'node', label = 'y' }\n[nodes.n]\nfile = 'n.csv'\n\
         features = { x = 'number', c = 'category', t = 'tokens', s = 'sparse', w = 'text' }",
    );
    project.write("e.csv", "src,r,dst\na,old,b\nb,kept,a\n");
    project.write("n.csv", "id,x,c,t,s,w,y\na,1,Na,q q p,10:2 9:-1,The cat!,no\nb,3,NA,,9:4,the dog,yes\n");
    let old = load(&project, &[]).unwrap();
    assert_eq!(old.nodes[0].features.dense.as_ref().unwrap().values(), [-1.0, 1.0]);
    // scikit-learn's TfidfVectorizer gives the same two weights.
    assert_eq!(
        bags(&old),
        [
            "c=Na 1.000, t=p 0.447, t=q 0.894, s=9 -1.000, s=10 2.000, w=cat 0.815, w=the 0.580",
            "s=9 4.000, w=dog 0.815, w=the 0.580"
        ]
    );

    let stored = serde_json::from_str(&serde_json::to_string(&old.schema).unwrap()).unwrap();
    project
        .write("e.csv", "src,r,dst\nz,added,z\nz,kept,z\n")
        .write("n.csv", "id,w,s,t,c,x\nz,a dog,11:1,r p,K,6\n");
    let new = data::load(&Config::load(&project.path("gnn.toml"), &[]).unwrap(), Some(&stored)).unwrap();
    assert_eq!(new.nodes[0].features.dense.as_ref().unwrap().values(), [4.0]);
    assert_eq!(bags(&new), ["t=p 1.000, w=dog 1.000"]);
    let relations: Vec<_> =
        new.relations.iter().map(|relation| (relation.name.as_str(), relation.src.len())).collect();
    assert_eq!(relations, [("kept", 1), ("old", 0), ("added", 1)]);
    assert!(new.nodes[0].marks.labels.is_none() && new.schema.labels == old.schema.labels);
}

#[test]
fn the_objective_is_inferred_only_where_it_is_clear() {
    let project = project();
    let with = |label: fn(usize) -> String, overrides: &[&str]| {
        let mut rows = people();
        rows.iter_mut().skip(1).enumerate().for_each(|(at, row)| row[4] = label(at));
        let data =
            load(project.write("people.csv", joined(&rows, ",", "\n")), overrides).map_err(|e| e.cause)?;
        let schema = data.schema.labels.unwrap();
        Ok::<_, String>((
            format!("{} {}", schema.objective, schema.names.join(" ")),
            data.nodes[0].marks.labels.clone().unwrap(),
        ))
    };
    let (schema, labels) = with(|at| ["10", "-1", "", "2", "nan"][at % 5].into(), &[]).unwrap();
    assert_eq!(schema, "classify -1 2 10");
    assert!(
        matches!(labels, Labels::Classes(classes) if classes[..5] == [Some(2), Some(0), None, Some(1), None])
    );
    assert_eq!(with(|at| ["None", "High", "NA"][at % 3].into(), &[]).unwrap().0, "classify High None");
    assert_eq!(with(|at| (at as f64 / 2.0).to_string(), &[]).unwrap().0, "regress label");
    assert!(with(|at| (at * 7).to_string(), &[]).unwrap_err().ends_with("may be classes or amounts"));
    assert!(with(|_| "a|b".into(), &[]).unwrap_err().ends_with("looks like a list of labels"));
    let (schema, labels) = with(|at| ["b|a c", "b"][at % 2].into(), &["task.objective=multilabel"]).unwrap();
    assert_eq!(schema, "multilabel a c b");
    assert!(matches!(labels, Labels::Values(values) if values.values()[..4] == [1.0, 1.0, 0.0, 1.0]));
}

#[test]
fn where_turns_rows_away_and_remembers_them() {
    let project = Project::new();
    project.write(
        "e.csv",
        "src,dst,stars,day,kind\na,b,4.5,2024-01-02,x y\na,c,2,,x y\nb,c,,2024-01-03,z\nc,d,5,2023-12-31,z\n",
    );
    project.write("gnn.toml", "edges.e = { file = 'e.csv', time = 'day' }\ntask.kind = 'link'");
    let kept = |filter: &str| {
        let edges = load(&project, &[&format!("edges.e.where=\"{filter}\"")]).unwrap().relations.remove(0);
        assert_eq!(edges.src.len() + edges.rejected.len(), 4);
        edges.marks.time.unwrap().iter().map(|time| (time / 86_400.0) as i64 - 19_722).collect::<Vec<_>>()
    };
    assert_eq!(kept("stars >= 4"), [2, 0]);
    assert_eq!(kept("Stars>=4 and day > 2024-01-01"), [2]);
    assert_eq!(kept("kind == 'x y' and stars != 2 or stars == ''"), [2, 3]);
}

#[test]
fn a_config_written_back_loads_to_the_same_tables() {
    let text = r#"
        task.kind = "link"
        train.fanout = [-1, -1]
        [nodes."a.b"]
        file = ["x.csv", "y.csv"]
        features = { t = { kind = "tokens", separator = "|", normalize = "l1" }, n = "number" }
        delimiter = "\t"
        decimal = ","
        [nodes.empty]
        [edges.e]
        file = { train = "train.csv", test = "test.csv" }
        from = ["a.b"]
        where = "x > 1"
    "#;
    let parse = |text: &str| Config::parse("gnn.toml".as_ref(), text, &[]).unwrap();
    let (config, again) = (parse(text), parse(&parse(text).to_table(".".as_ref()).to_string()));
    assert_eq!((config.nodes, config.edges), (again.nodes, again.edges));
}

#[test]
fn any_number_of_lines_can_be_skipped() {
    let project = project();
    let clean = load(&project, &[]).unwrap().fingerprints;
    let rows = project.text("knows.csv").replace("src,dst\n", "");
    for end in ["\n", "\r\n", "\r"] {
        project.write("knows.csv", ("p4,p9\n".repeat(100_000) + &rows).replace('\n', end));
        let skipped = load(&project, &["edges.knows.skip=100000", "edges.knows.columns=['src', 'dst']"]);
        assert_eq!(skipped.unwrap().fingerprints, clean, "{end:?}");
    }
}
