"""The part of a kubelet that these tests need: a Deployment's pod as a process, under its ServiceAccount.

Mounts become folders, the port becomes a free one on loopback, and the token comes in a kubeconfig.
"""

import base64
import re
from contextlib import closing
from http.client import HTTPConnection

from tests.install.tools import pod_spec
from tests.support.harness import TRIMTAB, wait_for
from tests.support.loopback import free_port
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration


class Pod:
    def __init__(self, box, namespace, deployment, directory):
        """The API server must admit the pod, in a namespace that enforces the restricted standard."""
        self._box, self._namespace, self._api = box, namespace, Cluster(load_configuration(box.kubeconfig, None))
        stored = self._api.request("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}")
        labels = self._api.request("GET", f"/api/v1/namespaces/{namespace}")["metadata"]["labels"]
        assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
        template = stored["spec"]["template"]
        body = template | {"metadata": template["metadata"] | {"generateName": f"{deployment}-"}}
        self.name = self._api.request("POST", f"/api/v1/namespaces/{namespace}/pods", body)["metadata"]["name"]
        self._spec, self.directory = pod_spec(stored), directory / self.name
        self.process = None
        [self._container] = self._spec["containers"]
        self._port = free_port()
        self.args = self._arguments()
        self.kubeconfig = box.service_account_kubeconfig(namespace, self._spec["serviceAccountName"])

    def start(self):
        self.process = self._box.spawn(self.name, ["env", f"KUBECONFIG={self.kubeconfig}", *TRIMTAB, *self.args])
        return self

    def wait_for_probes(self):
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            if request := self._container.get(probe, {}).get("httpGet"):
                assert request["port"] == self._container["ports"][0]["name"]
                wait_for(lambda path=request["path"]: self.get(path))

    def get(self, path):
        assert self.process.poll() is None, self.log()
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=5)) as connection:
            try:
                connection.request("GET", path)
                response = connection.getresponse()
            except OSError:
                return None
            return response.status == 200 and (response.read().decode() or True)

    def log(self):
        return self._box.log_path(self.name).read_text()

    def _arguments(self):
        environment = {entry["name"]: self._value(entry["valueFrom"]) for entry in self._container.get("env", [])}
        args = [re.sub(r"\$\((\w+)\)", lambda found: environment[found[1]], arg) for arg in self._container["args"]]
        args[args.index(f"--listen=:{self._container['ports'][0]['containerPort']}")] = (
            f"--listen=127.0.0.1:{self._port}"
        )
        volumes = {volume["name"]: volume for volume in self._spec.get("volumes", [])}
        for mount in self._container.get("volumeMounts", []):
            folder = self.directory / mount["name"]
            folder.mkdir(parents=True)
            for name, text in self._files(volumes[mount["name"]]).items():
                (folder / name).write_text(text)
            args = [arg.replace(f"={mount['mountPath']}", f"={folder}") for arg in args]
        return args

    def _value(self, source):
        if reference := source.get("secretKeyRef"):
            return self._files({"secret": {"secretName": reference["name"]}})[reference["key"]]
        return {"metadata.namespace": self._namespace}[source["fieldRef"]["fieldPath"]]

    def _files(self, volume):
        path = f"/api/v1/namespaces/{self._namespace}"
        if "configMap" in volume:
            return self._api.request("GET", f"{path}/configmaps/{volume['configMap']['name']}")["data"]
        if "secret" in volume:
            data = self._api.request("GET", f"{path}/secrets/{volume['secret']['secretName']}")["data"]
            return {key: base64.b64decode(value).decode() for key, value in data.items()}
        return {}
