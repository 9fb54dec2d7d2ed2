//! A worktree's skills. opencode 1 looks for skills once, at its start, so its `skill` tool is sent
//! to an unlisted stand-in and the result is replaced with the real skill.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use yaml_rust2::YamlLoader;

use sys::stamp::Stamp;
use sys::{files, text};

use super::read_for_model;
use crate::access::policy::Policy;
use crate::model::config::Effect;
use crate::model::context::Context;
use crate::model::host_facts::HostFacts;
use crate::model::permissions::Rules;

pub(crate) const STAND_IN: &str = "worktree-skill";
/// Of two skills with one name, the one in the later folder counts, as in opencode.
const FOLDERS: [&str; 4] = [".claude/skills", ".agents/skills", ".opencode/skill", ".opencode/skills"];
const MOST_FOLDERS: usize = 2000;
const MOST_FILES_SHOWN: usize = 10;
const LONGEST_HEADER: usize = 8 << 10;

#[derive(Clone)]
pub(crate) struct Skill {
    description: Option<String>,
    file: PathBuf,
}

type Skills = Arc<BTreeMap<String, Skill>>;

/// By worktree.
#[derive(Default)]
struct Scanned(BTreeMap<PathBuf, (Stamp, Skills)>);

fn all(policy: &Policy) -> Skills {
    let settings = &policy.context.config.inject;
    let Some(worktree) = policy.worktree.filter(|_| settings.enabled && settings.skills) else {
        return Skills::default();
    };
    let known = &mut policy.context.derived.lock::<Scanned>().0;
    match known.get(&worktree.workdir) {
        Some((stamp, skills)) if stamp.holds() => skills.clone(),
        _ => {
            let (stamp, skills) = scan(policy, &worktree.workdir);
            known.insert(worktree.workdir.clone(), (stamp, skills.clone()));
            skills
        }
    }
}

fn scan(policy: &Policy, workdir: &Path) -> (Stamp, Skills) {
    let (mut looked_at, mut skill_files) = (Vec::new(), Vec::new());
    let mut pending: Vec<_> = FOLDERS.iter().rev().map(|folder| workdir.join(folder)).collect();
    // Links are followed, as opencode follows them; the bound ends a loop of them.
    while let Some(folder) = pending.pop().filter(|_| looked_at.len() < MOST_FOLDERS) {
        let file = folder.join("SKILL.md");
        if file.is_file() {
            skill_files.push(file);
        } else {
            let mut inner: Vec<_> =
                files::entries(&folder).map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
            inner.sort();
            pending.extend(inner);
        }
        looked_at.push(folder);
    }
    let stamp = Stamp::take([looked_at, skill_files.clone()].concat());
    let read = |file: PathBuf| {
        let text = read_for_model(policy, &file)?;
        let (header, _) = split(&text)?;
        let name = field(header, "name")?;
        Some((name, Skill { description: field(header, "description"), file }))
    };
    (stamp, Arc::new(skill_files.into_iter().filter_map(read).collect()))
}

/// The front matter and the body.
fn split(text: &str) -> Option<(&str, &str)> {
    let (header, rest) = text.strip_prefix("---")?.split_once("\n---")?;
    (header.len() <= LONGEST_HEADER).then(|| (header, rest.split_once('\n').map_or("", |(_, body)| body)))
}

/// Only the field's own lines are parsed. Many skills have a colon in a plain value, which is no valid
/// YAML and which opencode accepts.
fn field(header: &str, key: &str) -> Option<String> {
    let mut lines = header.lines().skip_while(|line| !line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')));
    let first = lines.next()?[key.len() + 1..].trim();
    let more = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let value = [first].into_iter().chain(more).collect::<Vec<_>>().join("\n");
    let is_marked_up = first.starts_with(['"', '\'', '|', '>']);
    let parsed = is_marked_up.then(|| YamlLoader::load_from_str(&format!("v: {value}")).ok()).flatten();
    let value = parsed.and_then(|documents| Some(documents.first()?["v"].as_str()?.to_owned())).unwrap_or(value);
    Some(value.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|value| !value.is_empty())
}

pub(super) fn listing(policy: &Policy) -> Option<String> {
    let line = |(name, skill): (&String, &Skill)| {
        format!("\n- {name}: {}", text::shortened(skill.description.as_deref().unwrap_or_default(), 1024))
    };
    let skills = Some(all(policy)).filter(|skills| !skills.is_empty())?;
    let lines: String = offered_skills(policy.context, &policy.directory, &*skills).into_iter().map(line).collect();
    (!lines.is_empty()).then(|| format!("This project's skills, to load with the skill tool:{lines}"))
}

pub(crate) fn find(policy: &Policy, name: &str) -> Option<Skill> {
    let skills = all(policy);
    offered_skills(policy.context, &policy.directory, skills.get_key_value(name)).pop().map(|(_, skill)| skill.clone())
}

/// The text that opencode's own tool would give.
pub(crate) fn load(policy: &Policy, name: &str) -> Option<String> {
    let skill = find(policy, name)?;
    let (text, folder) = (read_for_model(policy, &skill.file)?, files::parent(&skill.file));
    let mut others = Vec::new();
    _ = files::walk(folder, |entry| {
        if !files::is_folder(entry)
            && entry.path() != skill.file
            && others.len() < MOST_FILES_SHOWN
            && !policy.is_denied(&entry.path())
        {
            others.push(format!("<file>{}</file>\n", entry.path().display()));
        }
        Ok(others.len() < MOST_FILES_SHOWN)
    });
    others.sort();
    Some(format!(
        "<skill_content name=\"{name}\">\n# Skill: {name}\n\n{}\n\nBase directory for this skill: {}\n\
         Relative paths in this skill start there. Some of its files:\n<skill_files>\n{}</skill_files>\n</skill_content>",
        split(&text)?.1.trim(),
        folder.display(),
        others.concat()
    ))
}

/// opencode checks its rules against the stand-in's name, so they are applied to the real one here.
/// A skill that has to be asked about is offered only if opencode asks about the stand-in.
pub(crate) fn offered_skills<'a, T>(
    context: &Context,
    directory: &Path,
    skills: impl IntoIterator<Item = (&'a String, T)>,
) -> Vec<(&'a String, T)> {
    let users = context.memory.lock::<HostFacts>().rules.get(directory).cloned().unwrap_or_default();
    // A rule for all tools holds for the stand-in too, unless an agent's own overrides it.
    let rules = users.followed_by(&Rules::configured(context, directory)).naming("skill");
    let effect = |name| rules.effect(&["skill"], &[name], &context.home).unwrap_or(Effect::Allow);
    let is_offered = |name| match effect(name) {
        Effect::Ask => effect(STAND_IN) == Effect::Ask,
        other => other == Effect::Allow,
    };
    skills.into_iter().filter(|(name, _)| is_offered(name.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptions_are_read_as_people_write_them() {
        for written in [
            "Use it: now",
            "\"Use it: now\"",
            "'Use it: now'",
            ">-\n  Use it:\n  now",
            "|\n  Use it: now\n",
            "Use it:\n  now",
        ] {
            let header = format!("\nname: x\ndescription: {written}\nlicense: MIT");
            assert_eq!(field(&header, "description").as_deref(), Some("Use it: now"), "{written}");
        }
    }
}
