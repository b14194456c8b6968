//! Archives and packed files, as Python's standard library writes them.

use std::path::PathBuf;
use std::process::Command;

use lagline_core::NoticeKind;
use lagline_testing::needs_python;

use crate::run::{Folder, error, gzip, read};
use crate::sample::Recording;

fn python(folder: &Folder, code: &str) {
    let code = format!("import bz2, lzma, shutil; from pathlib import Path; {code}");
    assert!(Command::new("python3").args(["-c", &code]).current_dir(folder.path()).status().unwrap().success());
}

/// Three ranks, one of them packed again, among other files.
fn archive(folder: &Folder, format: &str) -> PathBuf {
    folder.write("job/0.json", Recording::of(0).text());
    folder.write("job/deep/1.json.gz", gzip(Recording::of(1).text()));
    folder.write("job/notes.md", "# Notes");
    folder.write("job/z.json", Recording::of(2).text());
    folder.write("job/._0.json", "left by macOS");
    python(folder, &format!("shutil.make_archive('{format}/job', '{format}', 'job')"));
    folder.path().join(format).read_dir().unwrap().next().unwrap().unwrap().path()
}

needs_python! {
    #[test]
    fn each_member_of_an_archive_is_a_file() {
        for format in ["tar", "gztar", "bztar", "xztar", "zip"] {
            let folder = Folder::new();
            let path = archive(&folder, format);
            for output in [read(&path), read(folder.path().join(format))] {
                assert_eq!(output.lines("rank").concat(), "001122", "{format}");
                assert_eq!((output.reasons(NoticeKind::Skipped).len(), output.notices.len()), (2, 2), "{format}");
            }
        }
    }

    #[test]
    fn xz_and_bzip2_are_found_from_the_content() {
        let folder = Folder::new();
        (0..2).for_each(|rank| drop(folder.write(&rank.to_string(), Recording::of(rank).text())));
        python(&folder, "[Path(n).write_bytes(m.compress(Path(n).read_bytes())) for n, m in zip('01', (lzma, bz2))]");
        let output = read(folder.path());
        assert_eq!((output.lines("rank").concat(), output.notices), ("0011".into(), vec![]));
    }

    #[test]
    fn an_archive_that_is_cut_or_holds_a_store_is_refused() {
        let folder = Folder::new();
        let whole = std::fs::read(archive(&folder, "gztar")).unwrap();
        let cut = error(folder.write("cut.tgz", &whole[..whole.len() * 2 / 3]));
        assert!(cut.contains("cut.tgz: the archive cannot be read to its end"), "{cut}");
        folder.write("job/_commits/000000000001.json", "{}");
        assert!(error(archive(&folder, "zip")).contains("it holds a store"));
    }

    #[test]
    fn an_archive_with_nothing_to_read_is_not_called_a_folder() {
        let folder = Folder::new();
        python(&folder, "import zipfile; zipfile.ZipFile('bare.zip', 'w').close()");
        python(&folder, "Path('job').mkdir(); shutil.make_archive('folders', 'gztar', 'job')");
        for name in ["bare.zip", "folders.tar.gz"] {
            let error = error(folder.path().join(name));
            assert!(error.ends_with(&format!("{name}: the archive is empty")), "{error}");
        }
        folder.write("job/.hidden", "a");
        python(&folder, "shutil.make_archive('hidden', 'zip', 'job')");
        assert!(error(folder.path().join("hidden.zip")).ends_with("the archive holds only hidden files"));
    }

    #[test]
    fn a_zip_that_unpacks_too_far_is_refused() {
        let folder = Folder::new();
        folder.write("0.json", Recording::of(0).text());
        python(
            &folder,
            "import zipfile; zip = zipfile.ZipFile('job.zip', 'w', zipfile.ZIP_DEFLATED); \
             zip.writestr('0.json', Path('0.json').read_bytes().ljust(300 << 20)); zip.close()",
        );
        let error = error(folder.path().join("job.zip"));
        assert!(error.contains("job.zip") && error.contains("it decompresses to more than 1000 times its size"), "{error}");
    }
}
